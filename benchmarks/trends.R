# Rscript trends.R CELLS.csv COUNTS.csv MODEL prints the seconds that tradeSeq's fit takes on one core.
# MODEL is "plain", "covariates" or "conditions".
args <- commandArgs(TRUE)
suppressMessages(library(tradeSeq))
cells <- read.csv(args[1], stringsAsFactors = TRUE)
counts <- t(as.matrix(read.csv(args[2])))
weights <- outer(cells$lineage, seq_len(max(cells$lineage)), "==") * 1
fit <- function(genes) {
  fitGAM(counts[genes, , drop = FALSE], pseudotime = matrix(cells$time, nrow(weights), ncol(weights)),
         cellWeights = weights, offset = cells$offset, verbose = FALSE,
         U = if (args[3] == "covariates") model.matrix(~batch, cells),
         conditions = if (args[3] == "conditions") cells$condition)
}
invisible(fit(1:2))  # loads the packages that it calls
cat(sprintf("%.3f\n", system.time(fit(seq_len(nrow(counts))))[["elapsed"]]))

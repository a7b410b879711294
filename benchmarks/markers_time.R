# Times one marker test in R. Each line is a test's name and its elapsed seconds, without start-up, reading and the
# cost that does not grow with the genes.
#   Rscript markers_time.R COUNTS.mtx CELLS.csv TEST:GENES ...     counts: genes x cells; columns group, total and cdr
args <- commandArgs(TRUE)
suppressMessages({library(Seurat); library(MAST)})
options(mc.cores = 1)
counts <- as(Matrix::readMM(args[1]), "CsparseMatrix")
cells <- read.csv(args[2], stringsAsFactors = TRUE)
dimnames(counts) <- list(paste0("g", seq_len(nrow(counts))), paste0("c", seq_len(ncol(counts))))
rownames(cells) <- colnames(counts)
values <- counts
values@x <- log1p(1e4 * counts@x / rep(cells$total, diff(counts@p)))
first <- colnames(counts)[cells$group == "A"]
rest <- colnames(counts)[cells$group != "A"]

run <- function(test, genes) {
  if (test == "MAST") {
    assay <- FromMatrix(as.matrix(values[genes, ]), cells, check_sanity = FALSE)
    return(system.time(lrTest(zlm(~ group + cdr, assay), "group"))[["elapsed"]])
  }
  if (test == "tobit") {  # Seurat 2 ran VGAM; survreg fits the same model much faster
    return(system.time(for (gene in genes) {
      x <- values[gene, ]
      y <- survival::Surv(x, x > 0, type = "left")
      survival::survreg(y ~ group + cdr, cells, dist = "gaussian")
      survival::survreg(y ~ cdr, cells, dist = "gaussian")
    })[["elapsed"]])
  }
  system.time(FindMarkers(
    if (test %in% c("poisson", "negbinom")) counts[genes, ] else values[genes, ], cells.1 = first, cells.2 = rest,
    features = rownames(counts)[genes], test.use = test, min.pct = 0, logfc.threshold = 0, verbose = FALSE,
    latent.vars = if (test == "LR") cells["cdr"],
    fc.results = data.frame(avg_log2FC = 1, pct.1 = 1, pct.2 = 1, row.names = rownames(counts)[genes], unused = genes)
  ))[["elapsed"]]
}

for (job in strsplit(args[-(1:2)], ":")) {
  suppressWarnings(suppressMessages({
    run(job[1], 1:2)  # loads and compiles the test's code
    n <- as.integer(job[2])
    took <- (run(job[1], seq_len(n)) - run(job[1], 1:2)) * n / (n - 2)
  }))
  cat(job[1], took, "\n")
}

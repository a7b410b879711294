# Usage: Rscript nmf_time.R MATRIX.csv OUT.txt K...
# Runs one restart of R's NMF for each K on a cells x genes table, writes the divergences and prints the seconds.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(NMF))
values <- t(as.matrix(read.csv(arguments[1], header = FALSE)))
seconds <- system.time(
  divergences <- sapply(as.integer(arguments[-(1:2)]), function(k) {
    deviance(nmf(values, k, "brunet", seed = 1, maxIter = 5000))
  })
)[["elapsed"]]
writeLines(format(divergences, digits = 12), arguments[2])
cat(seconds, "\n")

# Usage: Rscript integration.R VALUES.mtx BATCHES.txt
# Times Seurat from log values (genes x cells) to an integrated PCA, which is what pp.integrate(method="cca") gives.
arguments <- commandArgs(trailingOnly = TRUE)
suppressPackageStartupMessages(library(Seurat))
values <- as(Matrix::readMM(arguments[1]), "CsparseMatrix")
dimnames(values) <- list(paste0("g", seq_len(nrow(values))), paste0("c", seq_len(ncol(values))))
object <- CreateSeuratObject(values)
object$batch <- readLines(arguments[2])
batches <- SplitObject(object, "batch")

elapsed <- system.time(suppressWarnings({
  anchors <- FindIntegrationAnchors(batches, anchor.features = rownames(values), dims = 1:30, verbose = FALSE)
  merged <- IntegrateData(anchors, dims = 1:30, verbose = FALSE)
  RunPCA(ScaleData(merged, verbose = FALSE), npcs = 30, verbose = FALSE)
}))[["elapsed"]]
cat(elapsed, "\n")

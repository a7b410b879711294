# Usage: Rscript normalize.R COUNTS.mtx METHOD N_GENES
# Times Seurat on a genes x cells matrix. The regressions run on the first N_GENES genes.
arguments <- commandArgs(trailingOnly = TRUE)
suppressPackageStartupMessages(library(Seurat))
counts <- as(Matrix::readMM(arguments[1]), "CsparseMatrix")
dimnames(counts) <- list(paste0("g", seq_len(nrow(counts))), paste0("c", seq_len(ncol(counts))))
object <- CreateSeuratObject(counts)
object$log_umi <- log10(object$nCount_RNA)
object$percent_mito <- 100 * Matrix::colSums(counts[nrow(counts) - 0:19, ]) / object$nCount_RNA
genes <- rownames(object)[seq_len(as.integer(arguments[3]))]

elapsed <- system.time(suppressWarnings(
  if (arguments[2] == "sctransform") {
    SCTransform(object, do.correct.umi = FALSE, verbose = FALSE)
  } else {
    ScaleData(object, features = genes, vars.to.regress = c("log_umi", "percent_mito"), model.use = arguments[2],
              do.scale = FALSE, do.center = FALSE, verbose = FALSE)
  }
))[["elapsed"]]
cat(elapsed, "\n")

# The support job of the myoblast case study in R sincell. Arguments: iterations, cores, one CSV file a time point.
suppressMessages(library(sincell))
arguments <- commandArgs(trailingOnly = TRUE)
n_iter <- as.integer(arguments[1])
cores <- as.integer(arguments[2])
pdf(NULL)

seconds <- 0
for (path in arguments[-(1:2)]) {
  values <- t(as.matrix(read.csv(path, row.names = 1, check.names = FALSE)))
  seconds <- seconds + system.time(capture.output({
    cells <- sc_InitializingSincellObject(values)
    cells <- sc_DimensionalityReductionObj(cells, method = "ICA", dim = 2)
    cells <- sc_GraphBuilderObj(cells, graph.algorithm = "MST")
    cells <- sc_StatisticalSupportByGeneSubsampling(cells, num_it = n_iter, cores = cores)
    cells <- sc_InSilicoCellsReplicatesObj(cells, multiplier = n_iter, cores = cores)
    cells <- sc_StatisticalSupportByReplacementWithInSilicoCellsReplicates(
      cells, num_it = n_iter, fraction.cells.to.replace = 1, cores = cores
    )
  }))[["elapsed"]]
}
cat("\n", seconds, "\n")

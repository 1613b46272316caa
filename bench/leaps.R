# Usage: Rscript leaps.R FILE N_COLUMNS. The file holds [X, y] as float64, row by row.
# Prints the CPU seconds of the search, then the least residual sum of each size.
library(leaps)
arguments <- commandArgs(trailingOnly = TRUE)
p <- as.integer(arguments[2])
cells <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
data <- matrix(cells, ncol = p + 1, byrow = TRUE, dimnames = list(NULL, paste0("x", 0:p)))
spent <- system.time(
  found <- regsubsets(data[, 1:p], data[, p + 1], nvmax = p, really.big = TRUE)
)
cat(sprintf("%.17g", c(max(spent[["user.self"]] + spent[["sys.self"]], 1e-3), found$ress[-1, 1])), "\n")

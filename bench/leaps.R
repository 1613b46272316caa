# Usage: Rscript leaps.R FILE N_COLUMNS [METHOD]. The file holds [X, y] as float64, row by row.
# Prints the seconds of the search, then the least residual sum of each size.
library(leaps)
arguments <- commandArgs(trailingOnly = TRUE)
p <- as.integer(arguments[2])
method <- c(arguments[-(1:2)], "exhaustive")[1]
cells <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
data <- matrix(cells, ncol = p + 1, byrow = TRUE, dimnames = list(NULL, paste0("x", 0:p)))
X <- data[, 1:p]
y <- data[, p + 1]
# A short search is repeated, and its best round counts.
spent <- c()
while (sum(spent) < 0.1) {
  start <- Sys.time()
  found <- regsubsets(X, y, nvmax = p, method = method, really.big = TRUE)
  spent <- c(spent, as.numeric(Sys.time() - start, units = "secs"))
}
cat(sprintf("%.17g", c(min(spent), found$ress[-1, 1])), "\n")

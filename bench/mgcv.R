# Arguments: a file of rows [x, y], the columns of x, the functions a term, the threads, and whether
# to use bam. Prints the seconds of the fit, then its values at the first 200 rows.
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
p <- as.integer(arguments[2])
cells <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
rows <- as.data.frame(matrix(cells, ncol = p + 1, byrow = TRUE))
model <- reformulate(sprintf("s(V%d, bs = 'cr', k = %s)", 1:p, arguments[3]), sprintf("V%d", p + 1))
best <- Inf
for (round in 1:(if (arguments[5] == "bam") 2 else 9)) {
  start <- Sys.time()
  fit <- if (arguments[5] == "bam") {
    bam(model, data = rows, discrete = TRUE, nthreads = as.integer(arguments[4]))
  } else {
    gam(model, data = rows, method = "REML")
  }
  best <- min(best, as.numeric(Sys.time() - start, units = "secs"))
}
cat(sprintf("%.17g", c(best, head(fitted(fit), 200))))

# Arguments: a file of rows [x, y], the columns of x, the span, and the surface.
arguments <- commandArgs(TRUE)
p <- as.integer(arguments[2])
rows <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), ncol = p + 1, byrow = TRUE)
x <- rows[, 1:p]
y <- rows[, p + 1]
control <- loess.control(surface = arguments[4], statistics = "none")
best <- Inf
for (round in 1:(if (arguments[4] == "direct") 1 else 7)) {
  start <- Sys.time()
  fit <- loess(y ~ x, span = as.numeric(arguments[3]), degree = 1, normalize = FALSE, control = control)
  best <- min(best, as.numeric(Sys.time() - start, units = "secs"))
}
cat(sprintf("%.17g", c(best, fitted(fit))))

# Arguments: a file of rows [x, y], then "spline" and its knots, or "lowess", its span and its robust
# iterations. Prints the seconds of the fit, then its values at the first 200 rows.
arguments <- commandArgs(TRUE)
rows <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), ncol = 2, byrow = TRUE)
x <- rows[, 1]
y <- rows[, 2]
options <- as.numeric(arguments[-(1:2)])
best <- Inf
spent <- 0
while (spent < 0.2) {
  start <- Sys.time()
  fit <- if (arguments[2] == "spline") {
    smooth.spline(x, y, nknots = options[1], keep.data = FALSE)
  } else {
    lowess(x, y, options[1], options[2])
  }
  seconds <- as.numeric(Sys.time()) - as.numeric(start)
  best <- min(best, seconds)
  spent <- spent + seconds
}
cat(sprintf("%.17g", c(best, approx(fit$x, fit$y, head(x, 200), rule = 2, ties = "ordered")$y)))

# Arguments: a file of rows [x, y], the columns of x, the terms, and "fit" or "predict".
arguments <- commandArgs(TRUE)
p <- as.integer(arguments[2])
rows <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), ncol = p + 1, byrow = TRUE)
x <- rows[, 1:p, drop = FALSE]
y <- rows[, p + 1]
fit <- function() ppr(x, y, nterms = as.integer(arguments[3]))
if (arguments[4] == "predict") model <- fit()
best <- Inf
for (round in 1:(if (nrow(x) > 1000) 2 else 20)) {
  start <- Sys.time()
  answer <- if (arguments[4] == "predict") predict(model, x) else fitted(fit())
  best <- min(best, as.numeric(Sys.time() - start, units = "secs"))
}
cat(sprintf("%.17g", c(best, answer)))

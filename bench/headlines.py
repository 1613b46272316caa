"""The benchmarks that the README shows, and that are repeated with AVX2 and on one thread."""

HEADLINES = {
    "test_ols[50-3]": "OLS with errors, 1,000,000 x 50",
    "test_estimator[50-LinearRegression-sklearn_ols-40]": "LinearRegression, 1,000,000 x 50",
    "test_wide_path[500-20000-0.5-default-2]": "Lasso path, 500 x 20,000",
    "test_lasso_cv[shape0-0.001--1-50]": "10-fold LassoCV, 200,000 x 100",
    "test_every_size[30--75]": "Best subsets of 30 columns",
    "test_glm[0-poisson-3]": "Poisson GLM, 1,000,000 x 50",
    "test_dense_epoch[30-C]": "SGD epoch, 830,000 x 30",
    "test_penalised_splines[1000000-4-bam-20]": "Additive splines, 1,000,000 x 4",
    "test_csv_to_a_summary": "CSV to a summary, 4,000,000 x 20",
}

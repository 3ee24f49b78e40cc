# Writes the files beside it: a simulated study, and what limma 3.54.1 makes of it and of the bladder arrays.
#     TWOVIEWS_DATA=... Rscript make.R
library(limma)
set.seed(1)

tested <- function(case, X, design, columns, rows = TRUE) {
  fit <- eBayes(lmFit(X, design))
  top <- topTable(fit, columns, number = Inf, sort.by = "none", confint = TRUE)
  effects <- if (length(columns) == 1) top[c("logFC", "CI.L", "CI.R")] else matrix(NA, nrow(X), 3)
  found <- setNames(data.frame(effects, top$P.Value, top$adj.P.Val), c("effect", "low", "high", "p", "q"))
  cbind(case, feature = rownames(X), signif(found, 6))[rows, ]
}

sheet <- data.frame(diet = rep(c("a", "b", "c"), each = 3), age = round(runif(9, 20, 60), 1), litter = c("x", "y", "z"))
X <- matrix(rnorm(30 * 9) * sqrt(0.4 / rchisq(30, 4)) + 20, 30, dimnames = list(paste0("m", 1:30), NULL))
X[1:5, 4:6] <- X[1:5, 4:6] + 1.5
X <- round(X, 3)
gaps <- X
gaps[cbind(c(2, 7, 7, 12, 12, 12, 20, 20, 20, 20), c(1, 2, 5, 4, 5, 3, 1, 2, 4, 6))] <- NA
write.csv(cbind(sheet, t(X)), "study.csv", row.names = FALSE, quote = FALSE)

lab <- file.path(Sys.getenv("TWOVIEWS_DATA"), "lab")
arrays <- as.matrix(read.csv(file.path(lab, "bladder_expr.csv.gz"), row.names = 1))
cancer <- factor(read.csv(file.path(lab, "bladder_pheno.csv"))$cancer, c("Normal", "Biopsy", "Cancer"))
some <- seq(1, 5000, 250)

write.csv(rbind(
  tested("three against three", X[, 1:6], model.matrix(~diet, sheet[1:6, ]), 2),
  tested("missing cells", gaps[, 1:6], model.matrix(~diet, sheet[1:6, ]), 2),
  tested("overall", X, model.matrix(~ diet + age, sheet), 2:3),
  tested("one of three", X, model.matrix(~ diet + age, sheet), 3),
  tested("quantity", X, model.matrix(~age, sheet), 2),
  tested("pairs", X, model.matrix(~ diet + litter, sheet), 2),
  tested("bladder", arrays, model.matrix(~cancer), 3, some),
  tested("bladder overall", arrays, model.matrix(~cancer), 2:3, some)
), "expected.csv", row.names = FALSE, quote = FALSE)

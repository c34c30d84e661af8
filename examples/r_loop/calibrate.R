# R owns the loop, and calib chooses the runs. From this folder: Rscript calibrate.R
# It needs no package. After a stop, the same command goes on.

# Weekly cases of a daily SIR model. observations.csv has it at 0.5 and 4 days, rounded.
simulate <- function(contact_rate, infectious_days, people = 10000) {
  susceptible <- people - 10
  infectious <- 10
  daily <- numeric(70)
  for (day in seq_along(daily)) {
    daily[day] <- susceptible * (1 - exp(-contact_rate * infectious / people))
    susceptible <- susceptible - daily[day]
    infectious <- infectious + daily[day] - infectious / infectious_days
  }
  data.frame(week = 1:10, cases = colSums(matrix(daily, nrow = 7)))
}

calib <- function(...) {
  printed <- system2("calib", c(...), stdout = TRUE)
  if (!is.null(attr(printed, "status"))) stop("calib failed; its message is above.")
  printed
}

repeat {
  trials <- read.csv(text = calib("ask"))
  if (nrow(trials) == 0) break
  results <- lapply(split(trials, trials$id), function(trial) {
    set.seed(trial$seed) # for a model that draws random numbers
    cbind(id = trial$id, simulate(trial$contact_rate, trial$infectious_days))
  })
  write.csv(do.call(rbind, results), "results.csv", row.names = FALSE)
  writeLines(calib("tell", "results.csv"))
}
writeLines(calib("status"))

"""Work made of many predictions or evidences: a survey, a Bayes factor, a ranking, a change of priors."""

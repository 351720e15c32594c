"""Language models that predict the next token: knowing one, feeding it, and running it."""

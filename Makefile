PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run test lint types docs screenshots lock

run: $(INSTALLED)
	$(BIN)/graphwright app

test: $(INSTALLED)
	$(BIN)/pytest -n auto

lint: $(INSTALLED) types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

# mypy finds a package by its folder's name, which a checkout need not have.
types: $(INSTALLED)
	folder=$$(mktemp -d) && ln -s "$(CURDIR)" "$$folder/graphwright" && cd "$$folder" && \
	"$(CURDIR)/$(BIN)/mypy" --config-file graphwright/pyproject.toml \
		--cache-dir "$(CURDIR)/.mypy_cache" -p graphwright; \
	status=$$?; rm -r "$$folder"; exit $$status

docs: $(INSTALLED)
	$(BIN)/python -m graphwright.views.rule_reference docs/rules.md

# The tutorial's model and tokenizer come from the hub, unless MODEL and TOKENIZER name copies.
screenshots: $(INSTALLED)
	$(BIN)/python -m graphwright.tests.pages.screenshots $(if $(MODEL),"$(MODEL)") \
		$(if $(TOKENIZER),--tokenizer "$(TOKENIZER)")

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# Pins the newest versions that the bounds in pyproject.toml allow.
lock:
	folder=$$(mktemp -d) && $(PYTHON) -m venv "$$folder" && \
	"$$folder/bin/pip" install --quiet --editable ".[dev]" && \
	"$$folder/bin/pip" freeze --exclude-editable > constraints.txt; \
	status=$$?; rm -r "$$folder"; exit $$status

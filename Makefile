# Every target sets up what it needs in .venv, from Python 3.15 and a C compiler alone.
PYTHON ?= python3.15
BIN := .venv/bin
LOOPS := $(wildcard pylinear/_loops/*.py pylinear/_loops/*.pxd)
BUILT := .venv/built
DEVELOPING := .venv/developing
DEMO := build/demo
PLATFORM_CHECKS := check-manylinux check-clang check-musl check-aarch64
FUZZ_SECONDS ?= 600

.PHONY: demo test lint package-check bench bench-mappings bench-scale bench-heuristics tune fuzz pictures clean
.PHONY: $(PLATFORM_CHECKS) check-workflow
.DELETE_ON_ERROR:
.SECONDARY:

demo: $(DEMO)/linear.accuracy $(DEMO)/rff.accuracy $(DEMO)/orf.accuracy
	@grep -H Accuracy $^

OPTIONS_linear := -s 2
OPTIONS_rff := --rff
OPTIONS_orf := --orf

$(DEMO)/%.npz: data/pendigits $(BUILT)
	@mkdir -p $(@D)
	$(BIN)/pylinear-train -q $(OPTIONS_$*) $< $@

$(DEMO)/%.accuracy $(DEMO)/%.predictions: data/pendigits.t $(DEMO)/%.npz
	$(BIN)/pylinear-predict $^ $(DEMO)/$*.predictions > $(DEMO)/$*.accuracy

test: $(DEVELOPING)
	$(BIN)/pytest

lint: $(DEVELOPING)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict pylinear

package-check: $(DEVELOPING)
	$(BIN)/python tests/package/check.py $(INSTALLS)

$(PLATFORM_CHECKS): check-%: $(DEVELOPING)
	$(BIN)/python -m pip install --quiet --group repair
	$(BIN)/python tests/package/platforms.py $*

check-workflow: $(DEVELOPING)
	$(BIN)/python -m pip install --quiet --group wheels
	for os in linux macos windows; do $(BIN)/cibuildwheel --platform $$os --print-build-identifiers || exit; done
	actionlint

bench: $(DEVELOPING)
	$(BIN)/python tests/bench/race.py $(TABLES)

bench-mappings: $(DEVELOPING)
	$(BIN)/python tests/bench/mappings.py $(TABLES)

bench-heuristics: $(DEVELOPING)
	$(BIN)/python tests/bench/heuristics.py

tune: $(DEVELOPING)
	$(BIN)/python tests/bench/tune.py

bench-scale: $(DEVELOPING)
	$(BIN)/python tests/bench/scale.py $(TABLES)

fuzz: $(DEVELOPING)
	$(BIN)/python tests/fuzz/run.py --seconds $(FUZZ_SECONDS)

pictures: $(DEVELOPING)
	$(BIN)/python docs/pictures/make.py

clean:
	rm -rf .venv build dist *.egg-info pylinear/_loops/*.c pylinear/_loops/*.so

$(BIN)/python:
	$(PYTHON) -m venv .venv

# A stale compiled loop would hide its edited source. Bytecode halves each command's start-up.
$(BUILT): pyproject.toml $(LOOPS) | $(BIN)/python
	rm -f pylinear/_loops/*.c
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q pylinear
	touch $@

$(DEVELOPING): pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --group dev
	$(BIN)/python -m pip install --quiet --no-deps --group stubs
	touch $@

test lint package-check bench bench-mappings bench-scale bench-heuristics tune fuzz pictures: $(BUILT)

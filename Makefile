PYTHON ?= python3
TOOLS := .venv/bin
# Debian packages that the tests and the benchmark use: servers, real pages and a browser.
PACKAGES := nginx-light wrk python3.11-doc postgresql-doc-15 python3-dev python3-venv chromium \
  curl git postgresql sqlite3 systemd
# The sites on which the benchmark scores learned selectors.
bench: PACKAGES += git-doc cmake-doc sqlite3-doc python-django-doc libeigen3-doc \
  apache2-doc cppreference-doc-en-html octave-doc qtbase5-doc-html libcommons-lang3-java-doc \
  libglib2.0-doc
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: test lint fuzz fuzz-api soak bench packages

test: packages $(TOOLS)/.installed
	cargo build --locked
	cargo test --locked
	$(TOOLS)/python -m bench.postgres cargo test --locked --lib store::
	$(TOOLS)/pytest -n 3 $(PYTEST_ARGS)

lint: $(TOOLS)/.installed
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	cargo clippy --locked --manifest-path fuzz/Cargo.toml --no-default-features -- -D warnings
	$(TOOLS)/ruff format --check
	$(TOOLS)/ruff check
	$(TOOLS)/mypy

soak: packages $(TOOLS)/.installed
	cargo build --locked
	SOAK_ROUNDS=200 $(TOOLS)/pytest -n 4 tests/test_soak.py tests/test_soak_nodes.py tests/test_soak_workers.py

bench: packages $(TOOLS)/.installed
	$(TOOLS)/python -m bench $(BENCH_ARGS)

FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard fuzz/targets/*.rs)))

# With no sanitizer, the stable toolchain will do. A failing input is saved in fuzz/artifacts.
fuzz:
	command -v cargo-fuzz >/dev/null || cargo install --locked cargo-fuzz
	for target in $(FUZZ_TARGETS); do \
	  cargo fuzz run --sanitizer none --codegen-units 16 $$target -- \
	    -dict=fuzz/dictionaries/$$target.dict -max_total_time=$(FUZZ_SECONDS) \
	    -max_len=512 -len_control=0 -timeout=10 -rss_limit_mb=512 || exit; \
	done

# schemathesis invents URLs, so it runs where there is no network but loopback.
fuzz-api: target/schemathesis/.installed
	cargo build --locked
	unshare --net --map-root-user tests/fuzz_api/run.sh $(FUZZ_ARGS)

target/schemathesis/.installed: tests/fuzz_api/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -r $<
	touch $@

packages:
	@dpkg -s $(PACKAGES) >/dev/null 2>&1 || { \
	  $(SUDO) apt-get update -q && \
	  $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends $(PACKAGES); }

$(TOOLS)/.installed: requirements-dev.txt | packages
	$(PYTHON) -m venv .venv
	$(TOOLS)/pip install -q -r requirements-dev.txt
	touch $@

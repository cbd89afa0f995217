# Targets for people come first; each part's own rules are in its build.mk.

PYTHON ?= python3
CC := gcc
BUILD ?= build
# What the installed package carries besides Python.
NATIVE ?= reference-py/minibox/_native
VENV := .venv
BIN := $(VENV)/bin

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.DEFAULT_GOAL := help

HEADERS := $(BUILD)/include/.stamp
# The shell names the checkout, since make would split a path that has spaces or commas.
COMMON_CFLAGS := -std=gnu11 -O2 -Wall -Wextra -Werror -MMD -MP -I$(BUILD)/include \
	-ffile-prefix-map="`pwd`"=. -ffile-prefix-map=$(BUILD)=build
GENERATE := PYTHONPATH=reference-py $(PYTHON) -m minibox._generate

# Each build.mk adds to these.
NATIVE_PARTS :=
TEST_PARTS :=
TIDY_STAMPS :=
PACKAGES := build-essential python3-venv busybox-static
TEST_PACKAGES := clang-format clang-tidy musl-tools libsqlite3-dev git gdb

# $(call tidy,NAME,SOURCES,FLAGS) has clang-tidy check the sources again whenever their objects,
# $(BUILD)/NAME/PATH.o for PATH.c, are rebuilt.
define tidy
TIDY_STAMPS += $(patsubst %.c,$(BUILD)/$(1)/%.tidy,$(filter %.c,$(2)))
$(BUILD)/$(1)/%.tidy: %.c $(BUILD)/$(1)/%.o .clang-tidy
	@clang-tidy --quiet $$< -- $(filter-out -MMD -MP,$(3)) -Wno-unknown-warning-option \
		-Wno-unused-command-line-argument >$$@.log 2>&1 || { cat $$@.log; exit 1; }
	@touch $$@
endef

# $(call objects,NAME,SOURCES) names the objects of one build of some C and assembly files.
objects = $(patsubst %,$(BUILD)/$(1)/%.o,$(basename $(2)))

# $(eval $(call compile,NAME,SOURCES,FLAGS[,COMPILER])) gives the rules for those objects.
define compile
$(BUILD)/$(1)/%.o: %.c | $(HEADERS)
	@mkdir -p $$(@D)
	@$(or $(4),$(CC)) $(3) -c $$< -o $$@
$(BUILD)/$(1)/%.o: %.S | $(HEADERS)
	@mkdir -p $$(@D)
	@$(or $(4),$(CC)) $(3) -c $$< -o $$@
-include $(patsubst %.o,%.d,$(call objects,$(1),$(2)))
endef

include $(wildcard */build.mk */*/build.mk)

.PHONY: help demo test check lint format docs native setup test-setup clean

help:
	@sed -n 's/^## /make /p' $(MAKEFILE_LIST)

## demo       run a program in the box, with a denial, a policy and a lying OS
demo: setup
	@$(BIN)/python runtime/examples/demo.py

## test       everything that CI runs
test: lint
	@# Or the first test of each guest would find the words of its set-up on standard error.
	@for guest in qemu svm vmx; do $(BIN)/minibox setup $$guest || exit; done
	$(BIN)/pytest -n 2 -q

## check      lint, types and the fast tests
check: lint
	$(BIN)/pytest -n 2 -q -m "not slow"

C_FILES = $(shell find reference-py runtime hv-native qemu-device conformance fuzz \
	-name _native -prune -o -name '*.[ch]' -print)

## lint       ruff, mypy, clang-format and clang-tidy
lint: test-setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check --quiet
	$(BIN)/mypy $(sort $(dir $(wildcard reference-py/*.py conformance/*.py fuzz/*.py runtime/examples/*.py)))
	@clang-format --dry-run --Werror $(C_FILES)
	@$(MAKE) -s -k -j2 $(TIDY_STAMPS)

## format     rewrite Python and C in the project's style
format: test-setup
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format --quiet
	@clang-format -i $(C_FILES)

## docs       regenerate the reference pages
docs:
	$(GENERATE) pages docs/reference

## clean      remove what was built in this checkout
clean:
	rm -rf $(BUILD) $(NATIVE) $(VENV)

native: $(NATIVE_PARTS)
	@:

setup:
	@.ci/install-packages $(PACKAGES)
	@$(MAKE) -s -j2 $(VENV)/.stamp native
	@# As pip would. Where Python may not write bytecode, every start would compile the package.
	@$(BIN)/python -m compileall -q reference-py/minibox

test-setup: setup
	@.ci/install-packages $(TEST_PACKAGES)
	@$(MAKE) -s -j2 $(TEST_PARTS) native

$(VENV)/.stamp: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@touch $@

$(HEADERS): $(wildcard reference-py/minibox/_abi/*.py reference-py/minibox/_generate/*.py)
	@$(GENERATE) headers $(@D)/minibox
	@touch $@
$(BUILD)/include/minibox/%.h: $(HEADERS) ;

# make                          the seven stages on the sample
# make DATA=photos OUT=results  the default recipe on your own images
# make RECIPE=name DATA=...     the recipe name.mk, which lists its own variables
#
# LABELS, TEST, UNLABELLED    further sources for import;  IMPORT  its other options
# SEED, THREADS, MEMORY       for every stage
# SHARDS=N                    per-image work in N parts, side by side under make -j
# LAUNCHER=slurm              as Slurm jobs, sized by THREADS, MEMORY, TIME and PARTITION

here := $(dir $(lastword $(MAKEFILE_LIST)))
recipes := $(if $(wildcard $(here)rules.mk),$(here),$(here)recipes/)
-include $(recipes)settings.mk

RECIPE ?= $(if $(value DATA),default,sample)
OUT ?= out/$(RECIPE)

# A variable's text as an absolute path for the shell, whatever characters it holds.
quoted = '$(subst ','\'',$1)'
absolute = $(if $1,"$$(absolute $(call quoted,$1))",'')

.DEFAULT_GOAL := run
.PHONY: run

# The recipe runs inside OUT, so that its commands name stores as one would by hand.
run:
	@absolute() { case $$1 in /*) printf %s "$$1";; '~/'*) printf %s "$$HOME/$${1#??}";; \
	  *) printf %s "$$PWD/$$1";; esac; }; \
	recipes=$(call absolute,$(recipes)) out=$(call absolute,$(OUT)); \
	test -f "$$recipes/$(RECIPE).mk" || { echo "no recipe $(RECIPE) in $(recipes)" >&2; exit 2; }; \
	mkdir -p "$$out/.stamps" && { test -e "$$out/.sdtool-ignore" || : >"$$out/.sdtool-ignore"; } && \
	PATH=$(if $(BIN),$(call absolute,$(BIN)):)"$$PATH" OUT_FOLDER=$(call quoted,$(OUT)) \
	SOURCE=$(call absolute,$(or $(value DATA),data/sample.npz)) \
	TABLE=$(call absolute,$(value LABELS)) \
	TEST_SOURCE=$(call absolute,$(value TEST)) \
	EXTRA_SOURCE=$(call absolute,$(value UNLABELLED)) \
	$(MAKE) --no-print-directory -C "$$out" -I "$$recipes" \
	  -f "$$recipes/rules.mk" -f "$$recipes/$(RECIPE).mk" $(GOAL)

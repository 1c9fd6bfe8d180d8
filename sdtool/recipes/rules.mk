# What recipes are written with. Only this file knows about stamps, shards and launchers.
#
#   $(call import,images.h5,OPTIONS)   import DATA
#   $(call rows,NAME,COMMAND)          a store of rows; computed in parts if SHARDS is set
#   $(call deferred,NAME,COMMAND)      a deferred store
#   $(call single,NAME,COMMAND)        any other output, made by one job
#   $(call shared,KIND,COMMAND)        one of those three, named after its command; gives the name
#   $(call finish,RESULTS,FILES)       the goal: print the scores, and name the other files
#
# `-o NAME` is added to each COMMAND, and the stores that it names are its prerequisites. A target
# is made again when they change, or when its command does. A third argument is text to watch in
# place of the stores' times.

SHELL := bash
.SHELLFLAGS := -o pipefail -c
ifneq ($(filter 3.81,$(MAKE_VERSION)),)
SHELL := bash -o pipefail
endif
MAKEFLAGS += --no-builtin-rules
.DEFAULT_GOAL := all
.PHONY: all FORCE

SEED ?= 0
SHARDS ?= 1
export SDTOOL_THREADS := $(THREADS)
export SDTOOL_MEMORY := $(MEMORY)

comma := ,
quoted = '$(subst ','\'',$1)'
same = $(and $(findstring <$1>,<$2>),$(findstring <$2>,<$1>))
count_from_0 = $(shell seq 0 $$(($1 - 1)))
sharded := $(filter-out 1,$(SHARDS))

# --- Launchers: `launch` runs one command, wherever jobs run ---

ifeq ($(LAUNCHER),slurm)
# The job's allocation then sets each stage's threads and memory.
SDTOOL_MEMORY :=
slurm_options = --nodes=1 --ntasks=1 --job-name=$@ $(addprefix --cpus-per-task=,$(THREADS)) \
  $(addprefix --mem=,$(MEMORY)) $(addprefix --time=,$(TIME)) \
  $(addprefix --partition=,$(PARTITION)) $(SLURM_OPTIONS)
launch = srun --quiet $(strip $(slurm_options)) bash -o pipefail -c $(call quoted,$1)
else ifeq ($(filter-out local,$(LAUNCHER)),)
launch = $1
else
$(error LAUNCHER is local or slurm, not $(LAUNCHER))
endif

# --- Stamps: each target's command, saved when it has succeeded ---

forget = rm -f .stamps/$@
remember = printf '%s\n' $(call quoted,$(stamp_$@)) >.stamps/$@
changed = $(if $(call same,$(stamp_$1),$(shell cat .stamps/$1 2>/dev/null)),,FORCE)

define single_rule
command_$1 := $$(strip $$2)
stamp_$1 := $$(strip $$2 $$3)
$1: $$(call changed,$1) $$(if $$3,|) $$(filter-out /%,$$(filter %.h5 %.json,$$2))
	@$$(forget)
	$$(call launch,$$(command_$$@) -o $$@)
	@$$(remember)
endef

single = $(if $(command_$1),,$(eval $(call single_rule,$1)))
deferred = $(call single,$1,$2 --defer,$3)
rows = $(if $(sharded),$(if $(command_$1.plan),,$(eval $(call sharded_rules,$1))),$(call single,$1,$2,$3))
shared = $(call shared_as,$(call name_for,$(strip $2),$(or $3,.h5)),$1,$2)
shared_as = $(call $2,$1,$3)$1
name_for = $(word 2,$(shell printf '%s\n' $(call quoted,$1) | sed 's/.*|//'))-$(firstword $(shell printf %s $(call quoted,$1) | cksum))$2

# --- Shards: fit and defer, compute the parts, merge. Finished parts outlive a failure. ---

part = $1.part-$2-of-$(SHARDS)
parts = $(foreach i,$(call count_from_0,$(SHARDS)),$(call part,$1,$i))
compute_part = sdtool compute $1.plan --shard $2/$(SHARDS) -o $(call part,$1,$2)

define sharded_rules
$$(call deferred,$1.plan,$$2,$$3)
.SECONDARY: $$(call parts,$1)
$1: $1.plan $(if $(filter slurm,$(LAUNCHER)),,$$(call parts,$1))
	@$$(forget)
	$(if $(filter slurm,$(LAUNCHER)),$$(call job_array,$1))
	$$(call launch,sdtool merge $(call part,$1,*) -o $1)
	@rm -f $(call part,$1,*)
$(call part,$1,%): $1.plan
	$$(call compute_part,$1,$$*)
endef

# One task for each part that is missing or older than the plan.
job_array = missing=$$(for i in $$(seq 0 $$(($(SHARDS) - 1))); do \
    test $(call part,$1,$$i) -nt $1.plan || printf '%s,' $$i; done); \
  test -z "$$missing" || { mkdir -p logs && echo "parts of $1: $${missing%,}" && \
    sbatch --wait --parsable $(slurm_options) --array="$${missing%,}" --output=logs/%x-%A-%a.log \
      --wrap $(call quoted,$(call compute_part,$1,$$SLURM_ARRAY_TASK_ID)); }

# --- The two ends of a recipe ---

sources := "$$SOURCE" $(if $(value TABLE),--labels "$$TABLE") $(if $(value TEST_SOURCE),--test "$$TEST_SOURCE") \
  $(if $(value EXTRA_SOURCE),--unlabelled "$$EXTRA_SOURCE")
fingerprint := $(shell sdtool fingerprint $(filter-out --%,$(sources)))
ifeq ($(fingerprint),)
$(error DATA cannot be read)
endif

# In parts, no one job reads the files: the import stays deferred, and names their paths.
import = $(call single,$1,sdtool import $(sources) $2 $(IMPORT) $(if $(sharded),--defer),$(fingerprint) $(if $(sharded),$(value SOURCE)))

define finish_rule
stamp_report.txt := $(strip $1 $2 $3)
all: report.txt
report.txt: $1 $2 $$(call changed,report.txt)
	@$$(forget)
	@$(if $1,sdtool report $1 $(if $(word 2,$1),$3,--pool) -o $$@ && cat $$@,echo '$3' | tee $$@)
	@$(foreach file,$2,echo "see $$$$OUT_FOLDER/$(file)";)
	@$$(remember)
endef
finish = $(eval $(call finish_rule,$1,$2,$3))

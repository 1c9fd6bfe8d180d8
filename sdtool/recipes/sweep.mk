# Every combination of these lists. Runs share each stage that they have in common.
#   make RECIPE=sweep DATA=photos SIGMAS="2 3 4" CLASSIFIERS="svm nn" SEEDS="0 1 2" -j2

SEEDS ?= 0 1
BANKS ?= conv
COUNTS ?= 32
REFINEMENTS ?= none
SIGMAS ?= 2 3
DIMS ?= 128
CLASSIFIERS ?= svm nn

# Each function gives the name of its stage's output. `shared` defines the stage, once.
white = $(call shared,rows,sdtool split imported.h5 --seed $(seed) | sdtool whiten --seed $(seed))
filters = $(call shared,single,sdtool learn-filters $1 --method $(bank) --count $(count) --seed $(seed))
codes = $(call shared,deferred,sdtool encode $1 -f $(call filters,$1) | sdtool refine --method $(refinement))
pooled = $(call shared,rows,sdtool pool $(call codes,$(white)) --sigma $(sigma) --power 0.5)
descriptors = $(call shared,rows,sdtool project $(pooled) --dims $(dims) --seed $(seed))
result = $(call shared,rows,sdtool classify $(descriptors) --method $(classifier) --seed $(seed))

$(call import,imported.h5,--max-size 64)
results := $(foreach seed,$(SEEDS),$(foreach bank,$(BANKS),$(foreach count,$(COUNTS), \
  $(foreach refinement,$(REFINEMENTS),$(foreach sigma,$(SIGMAS),$(foreach dims,$(DIMS), \
  $(foreach classifier,$(CLASSIFIERS),$(result))))))))

$(foreach form,csv md html,$(call single,report.$(form),sdtool report $(results)))
$(call finish,$(results),report.csv report.md report.html)

# The first paper's pipeline as functions, each of which gives its output's name. Calls with the
# same arguments share one store. white.h5 is the input.

learned = $(call shared,single,sdtool learn-filters white.h5 $1 --size $(SIZE) --seed $(SEED))
codes = $(call shared,deferred,sdtool encode white.h5 -f $1 | sdtool refine --method $2)
measured = $(call shared,single,sdtool analyze sparsity $1,.json)
# Unrefined maps are cheaper to compute again than to keep.
pooled = $(call shared,$(or $3,deferred),sdtool pool $1 $2 --power 0.5)
projected = $(call shared,rows,sdtool project $1 --method none --unit-length \
  | sdtool project --method $2 --dims $(DIMS) --unit-length --reserve 0 --seed $(SEED))
by_svm = $(call shared,rows,sdtool classify $1 --method rbf-svm -C $(C) --gamma $(GAMMA))
by_both = $(call by_svm,$1) $(call shared,rows,sdtool classify $1 --method nn)

# Each word is one set of options, with + for a space.
each = $(foreach option,$1,$(call $2,$(subst +, ,$(option))))

filters := $(call learned,--method conv --count $(COUNT) --lambda $(LAMBDA))
refined = $(call measured,$(call codes,$(filters),$1)) $(call by_both,$(call projected,$(call \
  pooled,$(call codes,$(filters),$1),$(POOLING),$(if $(filter none,$1),,rows)),$(PROJECTION)))
refinements := $(call each,$(REFINEMENTS),refined)

$(call single,filters.png,sdtool plot $(filters))
$(foreach form,md png html,$(call single,refinement.$(form),sdtool report $(refinements)))

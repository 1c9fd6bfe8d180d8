# From features.h5 to predictions, for the recipes that stack layers.
# WHITEN partly evens out the descriptors' variances, as measured on all the training rows.

$(call rows,descriptors.h5,sdtool project features.h5 --dims $(DIMS) --samples 20000 --seed $(SEED))
$(call rows,result.h5,$(if $(WHITEN),sdtool project descriptors.h5 --dims $(DIMS) --whiten $(WHITEN) --unit-length \
  | sdtool classify,sdtool classify descriptors.h5) --method $(CLASSIFY) --seed $(SEED))
$(call single,filters.png,sdtool plot filters1.h5)
$(call finish,result.h5,filters.png)

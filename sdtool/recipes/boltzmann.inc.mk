# A Boltzmann machine on binarised digits: its likelihood, its samples, and a linear SVM on its
# hidden probabilities beside one on the pixels. Each pixel is drawn once, with its grey level as
# the probability.

SWEEPS ?= 5
STEPS ?= 10000

$(call import,imported.h5)
$(call deferred,images.h5,sdtool split imported.h5 $(SPLIT) --seed $(SEED))
$(call rows,binary.h5,sdtool whiten images.h5 --method binarize --seed $(SEED))
$(call single,machine.h5,sdtool learn-filters binary.h5 --method $(MACHINE) --hidden $(HIDDEN) \
  --epochs $(EPOCHS) --rate $(RATE) --sweeps $(SWEEPS) --seed $(SEED))
$(call single,likelihood.json,sdtool analyze likelihood machine.h5 binary.h5 --steps $(STEPS) --seed $(SEED))
$(call single,filters.png,sdtool plot machine.h5 --count 144)
$(call single,samples.png,sdtool plot machine.h5 --what samples)
$(call rows,features.h5,sdtool encode binary.h5 -f machine.h5)
$(call rows,result.h5,sdtool classify features.h5 --seed $(SEED))
$(call rows,pixels.h5,sdtool classify binary.h5 --seed $(SEED))
$(call finish,result.h5 pixels.h5,likelihood.json filters.png samples.png)

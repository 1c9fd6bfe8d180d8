# Whitened grey photographs, as white.h5. DATA is any folder of them.

$(call import,imported.h5,--gray --size 128 --fit crop)
$(call rows,white.h5,sdtool split imported.h5 --seed $(SEED) \
  | sdtool whiten --method standardize | sdtool whiten --method fourier)

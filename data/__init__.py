"""The sample, installed as `sdtool.data`."""

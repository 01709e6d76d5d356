"""The benchmarks (`python -m bench`, `.opened`, `.run`, `.fleet`) and the soak. All need Linux.

They treat each proxy as a program, and import nothing from it. `works` says what is measured and
how, `proxies` how each proxy is set up, `lab` what stands around them, and `suite` runs the trials.
"""

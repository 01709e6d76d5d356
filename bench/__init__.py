"""The benchmark (`python -m bench`) and the soak (`python -m bench.soak`). Both need Linux.

They treat each proxy as a program, and import nothing from it. `works` says what is measured and
how, `proxies` how each proxy is set up, and `lab` what stands around them.
"""

"""Whether every stated probability holds: python -m benchmarks.honesty --help"""

"""`flowkeel bench`. docs/benchmarks.md gives the method; `suite.MEASURES` is where a new measure goes."""

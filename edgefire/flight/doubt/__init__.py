"""Whether a picture is worth believing. Doubt changes what is claimed, and never what is scored.

`detail` judges one picture, `life` a run of them, and `judge` puts both together. Their thresholds
are our choice, from footage of training photos. `benchmarks/useless.py` tries them on others.
"""

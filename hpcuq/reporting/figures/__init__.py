"""The report's figures. Each `plot_*` function returns a Matplotlib figure; call it within `style.use_style()`.

"The paper" is Wu and Kozlowski (2017), "Investigation of Adaptive Markov Chain Monte Carlo Algorithms for Inverse
Uncertainty Quantification".
"""

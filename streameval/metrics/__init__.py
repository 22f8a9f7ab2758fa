"""Immutable values and pure functions of them. NumPy only, and no state.

bins                         the weight of each class at each score
areas, summaries, delong     ROC-AUC and average precision, partial areas, and standard errors
curve, point, rules          every threshold at once, one of them, and the words that pick one
confusion                    the four cells at a threshold, and their rates
price, cost, pricing         the cost of one outcome, of all decisions, and of each threshold
hull, geometry               the ROC convex hull
calibration                  how well scores serve as probabilities
numeric                      the arithmetic that they share
"""

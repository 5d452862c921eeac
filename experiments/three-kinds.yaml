# Three kinds of task together: one class for each post, six labels, and mean ratings.
output: runs/three-kinds
datasets: [davidson, jigsaw_toxic, popquorn]

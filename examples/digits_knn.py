"""Classifies handwritten digits by their Canberra neighbours. Usage: digits_knn.py [DEVICE]"""

import sys

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from hotloop.sklearn import KNeighborsTransformer

device = sys.argv[1] if len(sys.argv) > 1 else None
images, labels = load_digits(return_X_y=True)  # 1,797 images of 8 x 8 pixels
train, test, train_labels, test_labels = train_test_split(images, labels, random_state=0)

model = make_pipeline(
    KNeighborsTransformer(n_neighbors=5, metric="canberra", device=device),  # hotloop searches
    KNeighborsClassifier(n_neighbors=5, metric="precomputed"),  # scikit-learn votes
)
right = model.fit(train, train_labels).predict(test) == test_labels
print(f"{right.sum()} of {right.size} digits right")

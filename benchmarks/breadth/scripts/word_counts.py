"""Work on strings, where there is nothing to gain."""

import collections
import sys

import numpy as np


def stem(word):
    return word.rstrip("0").lower()


counts = collections.Counter()
for number in range(int(sys.argv[1])):
    counts[stem(f"W{number * 7919 % 1009}")] += 1
print(np.std(list(counts.values())))

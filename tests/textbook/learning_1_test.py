"""Model-written machine-learning functions in the style of textbooks and scripts."""

import numpy as np
from scipy.special import expit

from tests.support.textbook import Cases

case = Cases()


def softmax(z, axis=-1):
    e = np.exp(z - np.max(z, axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


def labelled(r, n):
    return r.normal(size=(3 * n, 4)), np.arange(3 * n) % 3


@case(lambda r, n: (r.normal(size=(n, 3)), r.integers(0, 2, n), 0.1, 10))
def logistic_regression(X, y, lr, epochs):
    m, n = X.shape
    w, b = np.zeros(n), 0
    history = []
    for epoch in range(epochs):
        p = expit(X.dot(w) + b)
        w -= lr * X.T.dot(p - y) / m
        b -= lr * np.mean(p - y)
        if epoch % 2 == 0:
            history.append(-np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)))
    return w, b, history


@case(lambda r, n: (r.normal(size=(3 * n, 2)), 3, r))
def kmeans(X, k, rng, max_iter=10):
    centroids = X[rng.choice(len(X), k, replace=False)]
    for _ in range(max_iter):
        labels = np.argmin(np.linalg.norm(X[:, None] - centroids, axis=2), axis=1)
        new = np.array([X[labels == j].mean(axis=0) for j in range(k)])
        if np.allclose(new, centroids):
            break
        centroids = new
    return centroids, labels


@case(lambda r, n: (*labelled(r, n), 5, r))
def train_two_layer_net(X, y, hidden, rng):
    params = {
        "W1": 0.1 * rng.standard_normal((X.shape[1], hidden)),
        "b1": np.zeros(hidden),
        "W2": 0.1 * rng.standard_normal((hidden, 3)),
        "b2": np.zeros(3),
    }
    velocity = {name: np.zeros_like(p) for name, p in params.items()}
    for _ in range(5):
        h = np.maximum(0, X @ params["W1"] + params["b1"])
        d = softmax(h @ params["W2"] + params["b2"])
        loss = -np.log(d[range(len(y)), y]).mean()
        d = (d - np.eye(3)[y]) / len(y)
        dh = d @ params["W2"].T
        dh[h <= 0] = 0
        grads = {"W1": X.T @ dh, "b1": dh.sum(0), "W2": h.T @ d, "b2": d.sum(0)}
        for name in params:
            velocity[name] = 0.9 * velocity[name] - 0.1 * grads[name]
            params[name] += velocity[name]
    return params, loss


@case(lambda r, n: (r.normal(size=(n, 8)).astype("f4"), r.normal(size=(8, 24)).astype("f4"), 2))
def causal_attention(x, w_qkv, n_head):
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    q, k, v = (np.split(part, n_head, axis=-1) for part in np.split(x @ w_qkv, 3, axis=-1))
    mask = (1 - np.tri(x.shape[0], dtype=x.dtype)) * -1e10
    heads = [
        softmax(qi @ ki.T / np.sqrt(qi.shape[-1]) + mask) @ vi
        for qi, ki, vi in zip(q, k, v, strict=True)
    ]
    return np.hstack(heads)


@case(lambda r, n: (*labelled(r, n), r.normal(size=(n, 4)), 3))
def knn_predict(X_train, y_train, X_test, k):
    d = np.sum(X_test**2, 1)[:, None] - 2 * X_test @ X_train.T + np.sum(X_train**2, 1)
    nearest = y_train[np.argsort(d, axis=1)[:, :k]]
    return np.array([np.bincount(row).argmax() for row in nearest])


@case(lambda r, n: (r.normal(size=(2 * n, 5)), 0.8))
def pca_reconstruct(X, keep):
    mean = X.mean(axis=0)
    U, S, Vt = np.linalg.svd(X - mean, full_matrices=False)
    ratio = S**2 / np.sum(S**2)
    k = np.argmax(np.cumsum(ratio) >= keep) + 1
    return U[:, :k] @ np.diag(S[:k]) @ Vt[:k] + mean, ratio[:k]


def entropy(y):
    _, counts = np.unique(y, return_counts=True)
    p = counts / counts.sum()
    return -np.sum(p * np.log2(p))


@case(labelled)
def best_split(X, y):
    best_gain, best_feature, best_threshold = 0, None, None
    for feature in range(X.shape[1]):
        for threshold in np.unique(X[:, feature])[:-1]:
            left = X[:, feature] <= threshold
            w = left.mean()
            gain = entropy(y) - w * entropy(y[left]) - (1 - w) * entropy(y[~left])
            if gain > best_gain + 1e-12:
                best_gain, best_feature, best_threshold = gain, feature, threshold
    return best_feature, best_threshold, best_gain


@case(lambda r, n: (r.integers(0, 4, n), *(r.random(s) for s in (3, (3, 3), (3, 4)))))
def viterbi(obs, start, trans, emit):
    T, K = len(obs), len(start)
    score = np.log(start) + np.log(emit[:, obs[0]])
    back = np.zeros((T, K), dtype=np.int32)
    for t in range(1, T):
        total = score[:, None] + np.log(trans)
        back[t] = total.argmax(axis=0)
        score = total.max(axis=0) + np.log(emit[:, obs[t]])
    path = [int(np.argmax(score))]
    for t in range(T - 1, 0, -1):
        path.append(int(back[t, path[-1]]))
    return path[::-1]


@case(lambda r, n: (5, n, r))
def q_learning(n_states, episodes, rng, alpha=0.5, gamma=0.9, epsilon=0.5):
    def step(state, action):
        nxt = max(0, state - 1) if action == 0 else state + 1
        done = nxt == n_states - 1
        return nxt, 1 if done else -0.01, done

    Q = np.zeros((n_states, 2))
    for _ in range(episodes):
        state, done = 0, False
        while not done:
            action = rng.integers(2) if rng.uniform() < epsilon else np.argmax(Q[state])
            nxt, reward, done = step(state, action)
            Q[state, action] += alpha * (reward + gamma * np.max(Q[nxt]) - Q[state][action])
            state = nxt
    return Q


class NaiveBayes:
    def fit(self, X, y):
        self.classes = np.unique(y)
        self.mean = np.array([X[y == c].mean(axis=0) for c in self.classes])
        self.var = np.array([X[y == c].var(axis=0) for c in self.classes]) + 1e-9
        self.prior = np.array([np.mean(y == c) for c in self.classes])
        return self

    def predict(self, X):
        ll = -0.5 * (np.log(2 * np.pi * self.var) + (X[:, None, :] - self.mean) ** 2 / self.var)
        return self.classes[np.argmax(ll.sum(axis=2) + np.log(self.prior), axis=1)]


@case(labelled)
def naive_bayes_confusion(X, y):
    predicted = NaiveBayes().fit(X, y).predict(X)
    confusion = np.zeros((y.max() + 1,) * 2, dtype=int)
    np.add.at(confusion, (y, predicted), 1)
    return confusion, np.trace(confusion) / confusion.sum()


test_function = case.test()

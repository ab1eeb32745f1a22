"""The calibration of a shipped bundle, from photos that its heads were not trained on."""

from collections.abc import Mapping

import numpy as np
from sklearn.linear_model import LogisticRegression

from models.manifest import Calibration, Logistic
from models.recipes.cache import Array
from models.recipes.sources import ratings
from models.training.calibrate import calibrate
from processors.scoring import LogoClassifier

GOOD_RATING = 5


def calibrate_bundle(
    mix: Logistic,
    scores: Mapping[str, Array],
    entropy: Mapping[str, float],
    logos: Mapping[str, float],
    opinions: Mapping[str, float],
    cameras: Mapping[str, bool],
) -> Calibration:
    def fitted(blend: Logistic, good: Mapping[str, bool]) -> Logistic:
        names = [name for name in good if name in scores]
        return calibrate(blend, [scores[name] for name in names], [good[name] for name in names])

    median = np.median(list(opinions.values()))
    liked = {name: rating >= GOOD_RATING for name, rating in ratings().items()}
    names = [name for name in scores if np.isfinite(logos[name])]
    # Logos are rare here. Weighting them up trades a few false alarms for many more caught.
    logo = LogisticRegression(class_weight={True: 3, False: 1})
    logo.fit([(scores[name][3], entropy[name]) for name in names], [logos[name] == 1 for name in names])
    (cnn, by_entropy), offset = logo.coef_[0].round(4), logo.intercept_[0].round(4)
    return Calibration(
        quality=fitted(mix, liked),
        technical=fitted(Logistic(technical=1), {name: score > median for name, score in opinions.items()}),
        appeal=fitted(Logistic(appeal=1), liked),
        camera=fitted(Logistic(camera=1), cameras),
        logo=LogoClassifier(cnn=cnn, entropy=by_entropy, offset=offset),
    )

"""Makes the frozen files, once: PYTHONPATH=tests python tests/tasks/freeze_recommendation.py"""

import json
from pathlib import Path

from rating_problems import shops

from acclimate.tasks import CST, EMCDR, TIF

FOLDER = Path(__file__).parents[1] / "data" / "format-1" / "tasks"
PAIRS = [("001", "film3"), ("050", "film7"), ("nobody", "film3"), ("050", "nothing"), ("nobody", "nothing")]

if __name__ == "__main__":
    expected = {}
    with (FOLDER / "recommendation.json").open("x") as file:
        for method in (CST, EMCDR, TIF):
            model = shops().fit(method(factors=2, random_state=0))
            model.save(FOLDER / f"{method.__name__}.acclimate")
            expected[method.__name__] = {
                "ratings": [[*pair, rating] for pair, rating in zip(PAIRS, model.predict(PAIRS), strict=True)],
                "list": model.recommend("001", 3)["item"].tolist(),
            }
        json.dump(expected, file)

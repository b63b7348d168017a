"""process-improve's batch monitor, with two components and otherwise its defaults.

trajectory_public.py runs this. It prints, for each batch, the samples with a T² or SPE alarm.
"""

import json
import sys


def main(path):
    import numpy as np
    import pandas as pd
    from process_improve.batch import BatchMonitor, BatchPCA

    stored = np.load(path)
    batches = [pd.DataFrame(values).add_prefix("x") for values in stored["values"]]
    good = int(stored["good"])

    def fitted(without):
        references = {at: batches[at] for at in range(good) if at != without}
        return BatchMonitor(BatchPCA(n_components=2).fit(references)).fit(references)

    whole, alarms = fitted(None), []
    for at, batch in enumerate(batches):
        trace = (fitted(at) if at < good else whole).monitor(batch)
        alarms.append(np.flatnonzero(trace.t2_alarm | trace.spe_alarm).tolist())
    print(json.dumps(alarms))


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else print(__doc__)

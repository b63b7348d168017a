"""The peers' pipelines behind MLServer, which stores nothing."""

import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse

from benchmarks.peers import TARGETS, with_chemotools, with_pipelines, with_scipy


class Pipeline(MLModel):
    async def load(self):
        training = np.load(self.settings.parameters.uri)
        references = {name: training[name] for name in TARGETS}
        components = dict(zip(TARGETS, training["components"].tolist(), strict=True))
        problem = (training["spectra"], references, components)
        chemotools, models, mean = with_chemotools(*problem)
        self._score = {
            "pipelines": with_pipelines(*problem),
            "chemotools": chemotools,
            "scipy": with_scipy(models, mean),
        }[self.name]
        return True

    async def predict(self, payload):
        found = np.array(self._score(NumpyCodec.decode_input(payload.inputs[0]).ravel()))
        return InferenceResponse(
            model_name=self.name, outputs=[NumpyCodec.encode_output("value_t2_q", found)]
        )

"""What a job that fits a nutrient forecast is asked with."""

from pydantic import BaseModel, Field

from brothwatch.api.bodies import Figure, Figures, Fit, Names, example
from brothwatch.engine.names import Concentration, Name
from brothwatch_models.process.nutrients.fitting import WARN_H
from brothwatch_models.process.nutrients.network import Method


class NetworkFile(BaseModel):
    model_config = example(name="cho.xml", file="PHNibWw+", roles='[reactions]\ngrowth = "R1"')

    name: Name = "network"
    file: str = Field(min_length=1, description="SBML, COBRA JSON or MAT, or its gzip, in base64.")
    roles: str = Field(max_length=2**20, description="The text of a roles file.")
    method: Method = "minimum_uptake"


class ForecastFit(Fit):
    model_config = example(product="mAb-1", medium={"leucine": {"value": 3.7, "unit": "mmol/L"}})

    instruments: Names | None = Field(None, description="Their live values join the samples.")
    network: NetworkFile | None = Field(None, description="Left out: uptake from growth alone.")
    medium: dict[Name, Concentration] = Field(
        {}, max_length=500, description="For amino acids that were not assayed at the start."
    )
    depleted: Figures = Field({}, description="In mmol/L. By default a tenth of the medium's.")
    warn_h: Figure = Field(WARN_H, gt=0, description="How long before depletion the alarm comes.")

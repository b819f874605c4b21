"""`region-crf`: the thesis's method, a conditional random field over the regions of each frame."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from maskshed_stages.core.method import Filter, Observer
from maskshed_stages.core.records import Array, Search, State, Survey
from maskshed_stages.papers import observables, potentials, region_graph
from maskshed_stages.papers.filter import LabelFilter
from maskshed_stages.papers.mean_field import Inference, Rows
from maskshed_stages.papers.method import PaperMethod
from maskshed_stages.papers.oversegmentation import oversegment
from maskshed_stages.papers.picture import Picture, PictureFlow
from maskshed_stages.papers.settings import RegionCrfSettings
from maskshed_stages.papers.sites import Sites
from maskshed_stages.papers.tally import multiply, row_of_entries


@dataclass(frozen=True)
class Regions(Sites):
    region_map: Array
    region_area: Array
    appearance: Rows
    motion: Rows
    coupling: Rows
    """The spatial neighbours, with their pairwise potentials."""
    overlaps: Rows
    """The temporal neighbours. On a pass's first frame, each region is its own."""

    @property
    def regions(self) -> Array:
        return self.region_map

    @property
    def area(self) -> Array:
        return self.region_area


class RegionObserver(Observer):
    def __init__(self, settings: RegionCrfSettings) -> None:
        self._settings = settings
        self._flow = PictureFlow()
        self._pictures: deque[Picture] = deque(maxlen=2)
        self._regions: Array | None = None

    def prime(self, picture: Picture) -> None:
        self._pictures.append(picture)
        self._regions = None

    def observe(self, picture: Picture) -> Regions:
        previous = self._regions
        if previous is None and self._pictures:
            previous = self._oversegment_latest()[1]
        self._pictures.append(picture)
        flow, regions = self._oversegment_latest()
        self._regions = regions

        count, bins = int(regions.max()) + 1, self._settings.bins
        area, mean_flow = region_graph.area_and_mean_flow(regions, count, flow)
        neighbours = region_graph.spatial_neighbours(regions, count)
        motion = observables.motion_histograms(regions, count, flow, bins)
        motion_distance = potentials.neighbour_distance(motion, bins**2, neighbours)
        return Regions(
            frame_shape=picture.frame_shape,
            flow=mean_flow,
            has_flow=previous is not None,
            region_map=regions.astype(np.min_scalar_type(count)),
            region_area=area,
            appearance=observables.appearance_histograms(regions, count, picture.rgb, bins),
            motion=motion,
            coupling=potentials.pairwise_coupling(neighbours, motion_distance, self._settings),
            overlaps=region_graph.temporal_neighbours(
                regions, area, mean_flow, regions if previous is None else previous
            ),
        )

    def _oversegment_latest(self) -> tuple[Array, Array]:
        latest = self._pictures[-1]
        flow = self._flow.backward(latest, self._pictures[0] if len(self._pictures) == 2 else None)
        return flow, oversegment(latest.rgb, flow, self._settings)


class RegionFilter(LabelFilter):
    def model_sizes(self) -> tuple[int, int]:
        return self.settings.bins**2 + self.settings.bins, self.settings.bins**2

    def infer(self, observation: Regions) -> Inference:
        return potentials.minimise_energy(
            potentials.model_distance(observation.appearance, self.appearance.sum(axis=1)),
            potentials.model_distance(observation.motion, self.motion),
            multiply(observation.overlaps, self.belief),
            self.unseen_cost(),
            observation.coupling,
            self.settings,
        )

    def measure(self, observation: Regions, labels: Array) -> tuple[Array, Array]:
        def add_up(histograms: Rows, size: int) -> Array:
            return self.histograms(
                labels[row_of_entries(histograms)], histograms.columns, size, histograms.values
            )

        appearance_size, motion_size = self.model_sizes()
        return add_up(observation.appearance, appearance_size), add_up(observation.motion, motion_size)


class RegionCrf(PaperMethod):
    settings_type = RegionCrfSettings
    context = 2
    regions_follow_flow = True

    def observer(self) -> Observer:
        return RegionObserver(self.settings)

    def start(
        self, search: Search | None = None, state: State | None = None, survey: Survey | None = None
    ) -> Filter:
        return RegionFilter(self.settings, state)

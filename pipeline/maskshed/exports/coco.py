"""COCO instances: `annotations.json`, and on request the frames in `images/`."""

from maskshed.exports.base import UNLABELLED, Exporter, Options, contained, write_dataset
from maskshed.exports.pictures import saving_jpegs
from maskshed.store.selection import ChosenVideo


class Coco(Exporter):
    takes = ("frames",)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._categories = options.categories()
        self._images, self._annotations = self.json_array(), self.json_array()
        self._tracks = 0

    def write(self, video: ChosenVideo) -> None:
        record, name = video.record, contained(video.name)
        tracks = {key: number for number, key in enumerate(sorted(video.objects), self._tracks + 1)}
        self._tracks += len(tracks)
        frames = video.frames
        if self.options.frames:
            frames = saving_jpegs(video, frames, self.options.folder / "images" / name)
        for frame in frames:
            self._images.append(
                {
                    "id": self._images.length + 1,
                    "file_name": f"{name}/{video.frame_name(frame.number)}.jpg",
                    "width": record.width,
                    "height": record.height,
                    "video": record.video_id,
                    "frame": frame.number,
                }
            )
            for mask in frame.masks:
                self._annotations.append(
                    {
                        "id": self._annotations.length + 1,
                        "image_id": self._images.length,
                        "category_id": self._categories[mask.label or UNLABELLED],
                        "segmentation": {"size": [record.height, record.width], "counts": mask.rle},
                        "area": mask.area,
                        "bbox": mask.xywh,
                        "iscrowd": 0,
                        "score": round(mask.confidence, 4),
                        "track_id": tracks[mask.key],
                        "object_id": mask.object_id,
                    }
                )

    def finish(self) -> None:
        path = self.path("annotations.json")
        write_dataset(path, self._categories, images=self._images, annotations=self._annotations)

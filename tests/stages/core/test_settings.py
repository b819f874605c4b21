import pytest

from maskshed_stages.core.method import build_method


def test_text_is_read_as_the_settings_type():
    typed = build_method("region-crf", {"bins": 12, "temporal_weight": 3, "oversegmenter": "grid"})
    text = build_method("region-crf", {"bins": "12", "temporal_weight": "3.0", "oversegmenter": "grid"})
    assert typed.describe() == text.describe()
    assert text.describe()["bins"] == 12


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"temporal_wieght": 1}, "no setting 'temporal_wieght'; the nearest is 'temporal_weight'"),
        ({"bins": 1}, "'bins' cannot be 1: .* 2"),
        ({"bins": 2.5}, "'bins' cannot be 2.5"),
        ({"smoothing": "nan"}, "'smoothing' cannot be 'nan'"),
        ({"smoothing": "2,5"}, "'smoothing' cannot be '2,5'"),
        ({"oversegmenter": "ncut"}, "'oversegmenter' cannot be 'ncut': .*'normalized-cuts'"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message) as refusal:
        build_method("region-crf", settings)
    assert "\n" not in str(refusal.value)

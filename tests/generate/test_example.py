import pytest
import torch

from relrir_torch import Dataset, InputError
from tests.scenes import tiny_recipe


def test_an_example_is_the_data_sets_own_row():
    dataset = Dataset(tiny_recipe(), 20, skip=10, columns=["near", "far", "response", "distance_m"])
    example, item = dataset.example(-2), dataset[8]
    assert example == dataset.recipe.example(18)
    for name, value in item.items():
        torch.testing.assert_close(torch.as_tensor(getattr(example, name)), value)
    assert repr(example) == f"<Example: row 18, {item['distance_m']:.2f} m, custom room, white>"


@pytest.mark.parametrize("row", [-1, 0.5, "first"])
def test_a_row_that_does_not_exist_is_refused(row):
    with pytest.raises(InputError, match="has no row"):
        tiny_recipe().example(row)


def test_an_item_beyond_a_data_set_is_refused():
    with pytest.raises(InputError, match="20 rows has no item 20"):
        Dataset(tiny_recipe(), 20).example(20)

import pytest

from processors.covers.mixes import mix_names

TYPES = {
    "restaurant": "Italian Restaurant; pizza; RESTAURANTS; Sushi Bar; hotel restaurant; Bar & Grill; Hot Dogs; "
    "meal_takeaway; FastFoodRestaurant; Pizzería; Steak House; Burgers, Bars, Nightlife; Fish & Chip Shop",
    "coffee_shop": "coffee_shop; Café; CafeOrCoffeeShop; Coffee & Tea; juice bar; cat cafe; Coffee House",
    "bar": "bar; Wine Bar; hotel pub; BarOrPub; beer-garden; Cocktail Bars; night_club; Beach Bar; Hotel Bar",
    "food_shop": "Bakeries; Wine shop; ice_cream_shop; grocery_or_supermarket",
    "hotel": "Bed & Breakfast; bed_and_breakfast; B&B; BedAndBreakfast; Boutique Hotel; lodging; guest_house; Inn; "
    "Hotel & Spa; Beach Resort",
    "home": "Apartment; holiday home; Vacation Rentals; house; Beach House",
    "shop": "shop; clothing_store; Home Goods Store; Garden Centre; Gift Shop; book_store; shopping_mall",
    "salon": "hair_salon; Barber Shop; Nail Bar; spa; BeautySalon",
    "gym": "gym; Fitness Center; Yoga Studio",
    "outdoors": "park; Beaches; Hiking Trail; Botanical Garden; campground",
    "animals": "Pet Shop; pet_store; veterinary_care",
    None: "dentist; Health Care; barrister; carpenter; 飯店; ; !!!",
}


@pytest.mark.parametrize("mix", TYPES)
def test_types_are_known_as_sites_write_them(mix):
    found = {written: mix_names(written)[0] for written in TYPES[mix].split("; ")}
    assert found == dict.fromkeys(found, mix)


def test_a_sites_mix_is_found_however_its_words_are_joined():
    assert mix_names("DogPark", ("dogpark",))[1] == mix_names("dog-park", ("dogpark",))[1] == "dogpark"


@pytest.mark.parametrize(
    ("business_type", "own"),
    [("Boutique Hotels", "hotel"), ("motel", "hotel"), ("pub", "bar"), ("sushi bar", None), ("dentist", "default")],
)
def test_a_sites_mix_takes_the_types_that_its_name_stands_for(business_type, own):
    assert mix_names(business_type, ("hotel", "bar", "default"))[1] == own

"""The words that turn SigLIP's embedding into an opinion."""

# Each pair is (better, worse). Appeal is the sum of the pairs' standardised differences.
APPEAL = (
    ("a good photo", "a bad photo"),
    ("a great photo", "a poor photo"),
    ("a breathtaking photo", "a mediocre photo"),
    ("a stunning award-winning photograph", "an ordinary snapshot"),
    ("an aesthetically pleasing photo", "a messy, cluttered photo"),
    ("a beautiful high quality photograph", "a bad low quality snapshot"),
    ("a well lit photo", "a poorly lit photo"),
    ("a perfectly exposed photo", "a badly exposed photo"),
    ("a gorgeous photo with perfect lighting", "an ugly photo with bad lighting"),
    ("a bright, sharp, vibrant photo", "a dark, blurry, dull photo"),
    ("a professional photograph with shallow depth of field", "a snapshot taken with a cheap camera"),
    ("a stunning professional photo of a restaurant", "a poor amateur photo of a restaurant"),
    ("a high quality professional photo of a restaurant dish", "a low quality, poorly lit photo of a restaurant dish"),
    ("a delicious looking dish, beautifully photographed", "a gross looking dish, badly photographed"),
)

# Each subject's prompts, parted by semicolons. Things that must never pass for a place or a dish are named one by one.
_SUBJECTS = {
    "food": """food; a plate of food at a restaurant; a close-up of a dish; a dessert; a table with several dishes;
        fresh fruit or vegetables; bread and pastries; a sandwich, burger or pizza; a cake; a bowl of soup or noodles;
        grilled meat or seafood; a buffet; ice cream; takeaway food in a box; a hand holding food; sushi; a curry""",
    "drink": """a drink; a cocktail; a cup of coffee or tea; a glass of beer or wine; a juice or a smoothie;
        a bottle of wine; a hand holding a drink""",
    "dining room": """the inside of a restaurant; the interior of a cafe with tables and chairs; a dining room;
        a busy restaurant interior; a banquet hall with set tables; the counter of a coffee shop or fast food place""",
    "bar": "the interior of a bar; a pub counter with bottles and stools; the interior of a night club",
    "shop floor": """the inside of a shop; shelves of goods in a store; a supermarket aisle; a clothing store interior;
        a bakery's display counter; a market stall; the inside of a shopping mall""",
    "salon": "the interior of a hair salon; a barber shop interior; a nail salon interior; a spa treatment room",
    "gym": "the interior of a gym; exercise machines in a fitness centre; an empty yoga studio or sports hall",
    "lobby": "a hotel lobby; a reception desk; a waiting area or entrance hall",
    "bedroom": "a bedroom; a hotel room; a bed with pillows; a hostel dormitory with bunk beds",
    "bathroom": "a bathroom; a hotel bathroom with a shower; a bathtub and a washbasin",
    "kitchen": "a kitchen; a restaurant's kitchen",
    "living room": "a living room; a lounge with a sofa and armchairs; a japanese tatami room",
    "room": """an empty room; a corridor; a staircase; an office; a conference room; a classroom; a laundromat;
        a museum or gallery interior; a theatre or auditorium; the interior of a church or temple; a games room;
        a workshop or warehouse interior; the hall of a station or airport; an empty clinic or hospital room""",
    "terrace": "an outdoor terrace with tables and chairs; a restaurant's patio; a balcony with a view; a rooftop cafe",
    "pool": "a swimming pool; a hotel pool with sun loungers; an indoor swimming pool; a hot tub or hot spring bath",
    "storefront": """the outside of a restaurant; a storefront with a sign, seen from the street; a shop window;
        the entrance of a cafe, seen from outside; a shop's signboard on a building; a restaurant front at night""",
    "building": """the exterior of a building; the outside of a hotel; a house; an apartment block; a resort;
        a church, temple or castle; a tower or a monument; the front door of a building""",
    "street": "a city street; a town square; a city skyline; a road; a bridge; an alley; a car park; a shopping street",
    "landscape": """a landscape; a beach; mountains; a lake or a river; a forest; a sunset; a waterfall; fields;
        a harbour; a desert; a snowy landscape""",
    "garden": "a garden; a park; a courtyard; a lawn with trees; a playground; a golf course or sports field",
    "menu": "a restaurant menu; a menu board with prices; a printed price list of dishes",
    "person": """a person; a portrait of a man; a portrait of a woman; a selfie; a mirror selfie; a face; a child;
        a baby; a group of people posing; a couple; friends posing at a restaurant table; a person eating;
        people at a party; a bride and groom; a person playing sport; a man or woman exercising; a performer on stage;
        a person walking in the street; a person posing in front of a view; a person at work; a person lying on a bed;
        a person in a swimsuit; a shirtless man; a person in underwear; a naked person; a nude body; bare skin;
        a hand; feet or legs; a hairstyle; painted fingernails; a tattoo; a mouth and teeth; an eye;
        a bloody wound; a skin rash; surgery; a person sitting in a room; a person in the water""",
    "animal": """an animal; a dog; a cat; a pet on a sofa or a bed; a dog running outdoors; a bird; an insect;
        a spider or a cockroach; a rat or a mouse; a fish swimming; a horse or a cow; a wild animal; a monkey;
        a snake or a lizard; a dead animal; a sea creature""",
    "product": """a product on a plain background; a piece of clothing; shoes; a bag; a toy; a stuffed toy;
        an electronic device; a watch or jewellery; cosmetics; a packaged product; a household appliance; a tool;
        a musical instrument; a vase or an ornament; a bouquet of flowers; sports equipment; a piece of furniture;
        a treadmill, exercise bike or weight bench on a white background""",
    "vehicle": """a car; the back of a parked car; a truck or a bus; a motorcycle; a bicycle; an aeroplane; a train;
        a boat; a tractor; the inside of a car; a rocket; a crashed car""",
    "document": """a receipt; a printed document; a handwritten note; a page of a book; an identity card or a ticket;
        a business card; a piece of paper on a table""",
    "screenshot": "a screenshot; a screenshot of a phone app; a screenshot of a website; a screenshot of a chat; a map",
    "graphic": """a logo; a poster; an advertising flyer; a meme; a cartoon; a drawing; a painting; a chart;
        text on a plain background; a video game; clip art""",
    "other": """an object; rubbish; a pile of garbage; a dirty toilet; mould or a stain; vomit; faeces; blood;
        an x-ray or medical scan; internal organs; a microscope image; a gun or a knife; pills or a syringe; a fire;
        a texture; a blank wall or floor; a blurry accidental shot; a close-up of a flower; a close-up of a plant;
        a wild mushroom; a statue; a road sign; machinery; pipes and cables; a building site; the night sky;
        a grave; a skull; crumpled paper or plastic; an empty bottle or can""",
}
SUBJECTS = {name: [f"a photo of {thing.strip()}" for thing in text.split(";")] for name, text in _SUBJECTS.items()}

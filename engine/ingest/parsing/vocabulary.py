"""What headers and labels mean, in the languages that utilities write."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from engine.ingest.mapping import UNIT as GIVEN_UNIT

IMPORT, EXPORT, REACTIVE, NET = DIRECTIONS = range(4)


@lru_cache(maxsize=65536)
def plain(text: str) -> str:
    """Lower-case words without accents: `ZählerstandKWh` is `zahlerstand kwh`."""
    text = re.sub(r"(?i)(kwh|mwh|kvarh)", lambda unit: f" {unit[0].lower()} ", text)
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).casefold().replace("ø", "o")
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return " ".join(re.findall(r"[^\W_]+|[+€£$%°]", "".join(letters)))


class Words:
    """Whole words, or stems where they have a `*`. An underscore stands for a space."""

    def __init__(self, words: str) -> None:
        stems = (word.replace("*", r"\w*").replace("_", " ?") for word in words.split())
        self._pattern = re.compile(rf"(?<!\w)(?:{'|'.join(stems)})(?!\w)")

    def __call__(self, text: str) -> bool:
        return bool(self._pattern.search(plain(text)))

    def is_all_of(self, text: str) -> bool:
        return bool(self._pattern.fullmatch(plain(text)))

    def removed_from(self, text: str) -> str:
        return " ".join(self._pattern.sub(" ", plain(text)).split())


# From the surest sign of a meter's id to the weakest.
METER = (
    Words(
        "ean mpan* nmi cups pod prm pdl icp esi_id mprn gsrn malo* melo* marktlokation* "
        "messlokation* zahlpunkt* zaehlpunkt* messpunkt* metering_point* usage_point* cpe "
        "service_point* supply_point* malepunkt* matpunkt* anlaggning* "
        "kayttopaik* mittauspiste* ppe lcl_id"
    ),
    Words(
        "meters? meter_id meter_n[or] meternum* mtr compteur contador contatore medidor zahler "
        "zaehler zahlern* zaehlern* licznik* maler matare mittari"
    ),
    Words(
        "building* household* house home dwelling customer* client* consumer account* kund* "
        "klant* utente foyer premises? device* sensor* user* serial*"
    ),
    Words("id [a-z]id uuid identif* site* name location station feeder substation"),
)
NOT_AN_ID = Words(
    "type typ tipo class* group* categor* kind status reading* stand size count model area age"
)
TIME = Words(
    "time* *time date* day* *datum horodat* heure* jour fecha* hora* dia data giorno ora orario "
    "*zeit zeit* tag tijd* dag dato tid tidspunkt tidpunkt aika* pvm czas* ts tstp dt epoch unix "
    "utc gmt start* end period* interval* from when"
)
DATE = Words("date day datum jour fecha dia data giorno tag dag dato pvm")
START = Words("start* begin* from von ab debut desde inicio inizio dal van fra fran alku* od")
END = Words("end ending ended end_?time end_?date until to till bis ende fin hasta fine tot slut*")
LOCAL = Words("local* lokal*")
UTC = Words("utc gmt zulu")
HOUR = Words("hours? hr he h hora ora heure stunde uur timme tunti godzina")
MINUTE = Words("minutes? min minuto minuut")
PERIOD = Words("period* sp slot interval* half_hour hh quarter* kwartier viertelstunde cuarto")
YEAR = Words("year yr annee ano anno jahr jaar")
MONTH = Words("month mois mes mese monat maand")

LOAD = Words(
    "consum* conso consomm* *verbrauch* *verbruik* forbruk* forbrug* forbrukning* kulutus zuzycie "
    "usage load* *last lastgang* *demand* energ* *energie power puissance potencia potenza "
    "*leistung vermogen electricity volume* menge charge carga"
)
VALUE = Words(
    "values? valeur valor* valore *wert waarde readings? quantity amount mangd maengde maara"
)
IMPORTED = Words(
    "import* offtake afname *bezug* soutir* prelev* preliev* levering delivered consum* conso "
    r"consomm* *verbrauch* *verbruik* pobor* pobran* a_\+ \+_a ai 1\s(?:8|29)\s\d"
)
EXPORTED = Words(
    "export* inject* inyec* *einspeis* rucklief* teruglever* immess* "
    "immission* vertid* excedent* feed_in "
    r"received returned surplus oddan* 2\s(?:8|29)\s\d"
)
GENERATED = Words("generat* genera[cd]* produc* produk* produz* solar pv *erzeugung opwek*")
NOT_ACTIVE = Words(
    "k?varh? mvarh? k?vah? reactiv* reactief reattiv* blind* apparent* scheinl* inducti* "
    r"capacitiv* [3-8]\s(?:8|29)\s\d"
)
REGISTER = Words(
    r"t\d l[123] p[1-6] f[123] ht nt hp hc rate_\d tarif*_\d day night peak off_peak shoulder "
    r"dag nacht tag jour nuit dal piek normaal punta valle llano pleines? creuses? high low "
    r"controlled register* [12]\s8\s[1-9] phase_[123abc]"
)
NUMBERED_REGISTER = Words(r"t\d l[123] p[1-6] f[123] rate_\d tarif*_\d phase_[123abc]")
PHASE = Words("l[123] phase_[123abc]")
OTHER_COMMODITY = Words("gas water therms?")
CHANNEL = Words("register* channel* direction flow* obis* kanal canal* richtung sens suffix")
SORT = Words("type typ tipo kind art quantity grandeur measure* (?:reading|energy|data)_type")
UNIT = Words("units? uom unite unidad* unita einheit eenheid enhe[dt] yksikko jednostka")
QUALITY = Words(
    "status statut stato estado qualit* kwaliteit calidad kvalitet flag metodo validat* estimat*"
)
ESTIMATED = Words(
    "estim* stimat* geschat* geschatzt ersatz* substitut* interpol* e s f e\\d+ s\\d+"
)
CUMULATIVE = Words(
    "cumul* kumul* acumul* index zahlerstand* zaehlerstand* meterstand* totali[sz]er"
)
FORECAST = Words("forecast* predict* prevision* prognos* day_ahead expected baseline")
COST = Words("costs? cout* coste* costo *kosten bill* importe montant spend co2 emissions?")
MONEY = Words(r"price* prix precio prezzo *preis prijs pris eur gbp usd chf [€£$]")
WEATHER = Words(
    "temp* *temperatur* ° deg* celsius humid* wind* rain* precip* irradia* *radiation cloud* "
    "pressure dew* weather sun* hdd cdd"
)
OTHER_MEASURE = Words("volt* spannung tension current amps? frequency hz factor gas water m3 %")
CALENDAR = Words("year month week* day_of_week dow holiday* unnamed row")
TOTAL = Words("total* totaal sum summe somme gesamt* max* min peak average")
TOTAL_ROW = r"(?i)^(grand |sub-?)?(totals?|totaal|totale|sum|summe|somme|gesamt):?$"
FOLLOWS_LOAD = Words("net netto sub_meter* amps? current intensity")
RECORDED = Words("revis* creat* updat* modif* insert* receiv* publi* export* download*")
VERSION = Words("version* revis* updat* modif*")
CAPACITY = Words("contract* contrat* subscri* souscri* capacity rated installed kwp limit")
MULTIPLIER = Words("multiplier* multiplicat* multiplikat* wandlerfaktor ct_ratio scale_factor 倍率")
LABEL = Words(
    "id uuid name nom nombre address adresse comments? notes? description remarks? serial* "
    "phone email"
)


@dataclass(frozen=True)
class Measure:
    """A unit of power or energy."""

    name: str
    # To kW or kWh.
    factor: float
    is_power: bool


MEASURES = {
    f"{prefix}w{hours}".lower(): Measure(f"{prefix}W{hours}", factor, not hours)
    for prefix, factor in (("", 1e-3), ("k", 1.0), ("M", 1e3), ("G", 1e6))
    for hours in ("", "h")
}


# Symbols are the same in every language.
_OTHER_UNIT = (
    r"[km]?va(?:rh?|h)?|k?v|a|hz|%|° ?[cf]?|n?m3(?: h)?|ft3|[cm]cf|l|gal|therms?|[mg]j|w m2"
)
_HOURS = "h|hrs?|hours?|heures?|stunden?|uur|uren|horas?|ora|ore|timm(?:e|ar)|timer"
_SYMBOL = r"(?:[kmg]?w|(?:kilo|mega)?watts?)[ .·*-]?(?:h|hours?)?"
_POWER_OF_TEN = r"(?:1[0 ,.']*0|0[.,]0*1|10(?:\^|e)-?\d|1e-?\d|10[²³⁶])"
_LARGE_NUMBER = "thousands?|millions?|tsd|tausend|mio|milliers|miles|[百千万萬億]"
# Each of these makes the numbers something other than the unit that stands in it.
_QUALIFIED = re.compile(
    "|".join(
        (
            rf"[(\[]\s*(?:1/)?(?:{_POWER_OF_TEN}|'?000'?s?)\s*{_SYMBOL}",
            rf"(?:(?<![a-z])x|[×*])\s*{_POWER_OF_TEN}(?!\d)",
            rf"(?:{_LARGE_NUMBER})\W*(?:of |de )?{_SYMBOL}",
            rf"{_SYMBOL}\W*(?:in )?(?:thousands|millions)",
            rf"{_SYMBOL}\s*/\s*10+(?!\d|\s*m)",
            rf"{_SYMBOL}(?:\s*/\s*|[ _](?:per|pro|par|por)[ _])"
            r"(?:d|day|tag|jour|d[ií]a|week|month|a|yr|year|m[2²]|ft[2²]|sq.*|kwp)(?![^\W_])",
            rf"{_SYMBOL}[·*-](?:s|sec\w*|min|minutes?)\b|watt[ -]?(?:sec|minute)",
            # These are milliwatts, or megawatts that were typed carelessly.
            r"(?-i:(?<![A-Za-z])mWh?\b)",
        )
    ),
    re.IGNORECASE,
)


def named_measure(unit: str) -> Measure:
    """The measure of a mapping's unit, which may be a multiple such as `10000 kW`."""
    found = GIVEN_UNIT.fullmatch(unit)
    assert found
    base = MEASURES[found[2].lower()]
    return Measure(unit, base.factor * float(found[1] or 1), base.is_power)


@lru_cache(maxsize=65536)
def measure_in(text: str) -> Measure | None:
    """The one unit that a header or a cell names."""
    words = re.sub(r"\b(?:(k)ilo|(m)ega) ?(?=watt)", r"\1\2", plain(text))
    words = re.sub(r"watts?\b", "w", re.sub(rf"watts? ?(?:{_HOURS})\b", "wh", words))
    words = re.sub(rf"\b([kmg]?w) ?(?:{_HOURS})\b", r"\1h", words)
    words = re.sub(r"\b([kmg]) (wh?)\b", r"\1\2", words)
    words = re.sub(r"\b([kmg]?w)h h\b", r"\1", words)
    # Watts a square metre are sunshine, and a leading W is more often part of a name.
    words = re.sub(r"\bw m2?\b|^w (?=.)", "", words)
    found = {MEASURES[word] for word in words.split() if word in MEASURES}
    return found.pop() if len(found) == 1 else None


def exact_measure_in(text: str) -> Measure | None:
    """None for a multiple or a rate, such as `kWh x 1000` or `kWh/day`, which the user states."""
    return None if is_qualified(text) else measure_in(text)


@lru_cache(maxsize=65536)
def is_qualified(text: str) -> bool:
    return bool(measure_in(text) and _QUALIFIED.search(text))


def is_unit(text: str) -> bool:
    """Whether a cell is only the symbol of a unit, of electricity or of anything else."""
    words = plain(text)
    return words in MEASURES or bool(re.fullmatch(_OTHER_UNIT, words))


def names_other_unit(header: str) -> bool:
    """Whether it gives a unit, and not one of active power or energy: `Voltage (V)`, `kvarh`."""
    if measure_in(header):
        return False
    bracketed = re.findall(r"[(\[]([^()\[\]]+)[)\]]", header)
    symbols = [*bracketed, *(word for word in plain(header).split()[-1:] if len(word) > 1)]
    return is_reactive(header) or any(is_unit(s) and not measure_in(s) for s in symbols)


def is_reactive(header: str) -> bool:
    return direction_of(header) == REACTIVE and not is_code(header)


def flags_a_slot(header: str) -> bool:
    return bool(re.search(r"\d" if QUALITY(header) else r"\d\d:\d\d", header))


def is_code(label: str) -> bool:
    """Whether it could be a channel's suffix, such as E1 or B1. So could a meter's name."""
    return bool(re.fullmatch(r"[EBQK]\d", label.strip().upper()))


def direction_of(label: str) -> int | None:
    """Which channel a header or a register's name stands for, if it says."""
    code = label.strip().upper()
    # The meters' own symbols: A and P are active, R and Q reactive, and a minus is export.
    signed = re.search(r"(?<![\w+-])(?:[APRQ][+-]|[+-][APRQ])(?![\w+-])", code)
    symbol = set(signed[0] if signed else "")
    if NOT_ACTIVE(label) or re.fullmatch(r"[QK]\d|R[IEC]", code) or symbol & {"R", "Q"}:
        return REACTIVE
    if EXPORTED(label) or re.fullmatch(r"B\d|AE", code) or "-" in symbol:
        return EXPORT
    if IMPORTED(label) or re.fullmatch(r"E\d", code) or symbol:
        return IMPORT
    return EXPORT if GENERATED(label) else None


def is_other_quantity(header: str) -> bool:
    """Whether a column of numbers is plainly not the metered load."""
    kinds = (FORECAST, COST, MONEY, WEATHER, OTHER_MEASURE, CAPACITY)
    return any(kind(header) for kind in kinds) or (CALENDAR(header) and not measure_in(header))


def is_load(header: str) -> bool:
    said = measure_in(header) or LOAD(header) or CUMULATIVE(header)
    return bool(said) or (direction_of(header) is not None and not is_code(header))


def restates_load(header: str) -> bool:
    if CAPACITY(header) or WEATHER(header) or (MONEY(header) and not COST(header)):
        return False
    kinds = (LOAD, FORECAST, COST, NOT_ACTIVE, IMPORTED, EXPORTED, CUMULATIVE, FOLLOWS_LOAD)
    if TOTAL.is_all_of(re.sub(r"(?i)daily|day", "", header)):
        return True
    return bool(measure_in(header)) or any(kind(header) for kind in kinds)


def meter_rank(header: str) -> int | None:
    """How surely a header names meters: 0 is surest."""
    if NOT_AN_ID(header) or measure_in(header):
        return None
    return next((rank for rank, words in enumerate(METER) if words(header)), None)

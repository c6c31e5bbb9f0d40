import pytest
from django.contrib.auth.models import Group

from engine.tree import RowFilter
from tests.webapp.helpers import METER, api_of, browser_of, grow, post_json, set_site, simulate
from webapp.core.ownership import Role
from webapp.sharing.models import Share
from webapp.trees.models import StoredTree


@pytest.fixture
def homes(owner, home):
    return simulate(owner, home)


@pytest.fixture
def tree(owner, homes, work):
    return grow(owner, homes, work)


def status(client, thing, path=""):
    return client.get(thing.get_absolute_url() + path).status_code


def test_the_owner_shares_changes_the_role_and_stops(client, tree, stranger):
    team = Group.objects.create(name="<b>Pricing</b>")
    stranger.groups.add(team)
    member, url = browser_of(stranger), tree.get_absolute_url()

    def collapse():
        return member.post(f"{url}nodes/0/edit/", {"action": "collapse"}, "application/json")

    assert client.post(f"{url}share/", {"group": team.pk, "role": Role.OWNER}).status_code == 200
    assert status(member, tree) == 404

    shown = client.post(f"{url}share/", {"group": team.pk, "role": Role.VIEWER}, follow=True).text
    assert "&lt;b&gt;Pricing" in shown
    page = member.get(url).text
    assert "Shared by owner" in page
    for hidden in ("Undo", "/delete/", "/share/", "Grow another", str(tree.dataset_id)):
        assert hidden not in page
        assert hidden in client.get(url).text
    assert collapse().status_code == 403

    client.post(f"{url}share/", {"group": team.pk, "role": Role.EDITOR})
    assert collapse().json() == {"query": "rev=1&size=1"}
    assert {status(member, tree, path) for path in ("delete/", "share/")} == {403}

    client.post(f"{url}share/", {"stop": Share.objects.get().pk})
    assert status(member, tree) == 404


def test_a_shared_tree_does_not_open_its_dataset(tree, stranger, share, customer_data):
    share(tree, stranger, Role.EDITOR)
    stranger.user_permissions.add(customer_data)
    member = browser_of(stranger)
    assert status(member, tree.dataset) == 404
    assert status(member, tree, "segments/0/") == 403
    windows = {"form-TOTAL_FORMS": 0, "form-INITIAL_FORMS": 0}
    assert member.post(f"{tree.get_absolute_url()}segments/metrics/", windows).status_code == 404

    share(tree.dataset, stranger)
    assert member.post(f"{tree.get_absolute_url()}segments/metrics/", windows).status_code == 403
    page = member.get(f"{tree.get_absolute_url()}segments/0/").text
    assert METER in page
    assert "Customer data" in page


def test_even_the_owner_needs_the_permission_for_meters(client, owner, tree):
    owner.user_permissions.clear()
    assert (status(client, tree), status(client, tree, "segments/0/")) == (200, 403)
    owner.is_superuser = True
    owner.save()
    assert status(client, tree, "segments/0/") == 200


def test_a_tree_below_the_floor_is_closed_to_viewers(client, owner, tree, stranger, share, work):
    one = grow(owner, tree.dataset, work, rows=RowFilter(meters=(METER,)))
    member = browser_of(stranger)
    share(one, stranger)
    share(tree, stranger)
    assert (status(member, one), status(member, tree), status(client, one)) == (403, 200, 200)
    assert post_json(api_of(stranger), f"trees/{one.pk}/exports", format="csv").status_code == 403
    assert "opens only for members who" in client.get(f"{one.get_absolute_url()}share/").text
    set_site(min_meters=20)
    assert (status(member, tree), status(member, tree, "export/")) == (200, 200)
    assert len(member.get(tree.get_absolute_url()).context["drawing"]["nodes"]) < 5


def test_an_editors_trees_go_no_further_than_the_dataset(
    client, homes, stranger, share, work, django_user_model
):
    grant = share(homes, stranger, Role.EDITOR)
    theirs, editor = grow(stranger, homes, work), browser_of(stranger)
    friend = django_user_model.objects.create_user("friend", password="a third passphrase")
    share(theirs, friend)
    assert [status(each, theirs) for each in (editor, client, browser_of(friend))] == [
        200,
        404,
        404,
    ]
    export = post_json(api_of(stranger), f"trees/{theirs.pk}/exports", format="sql").json()["id"]

    grant.delete()
    assert status(editor, theirs) == editor.get(f"/exports/{export}/file/").status_code == 404
    share(homes, stranger)
    assert status(editor, theirs) == editor.get(f"/exports/{export}/file/").status_code == 200

    assert "1 tree will be deleted" in client.get(f"{homes.get_absolute_url()}delete/").text
    client.post(f"{homes.get_absolute_url()}delete/")
    assert not Share.objects.exists()
    assert not StoredTree.objects.exists()


def test_an_editor_cannot_single_out_meters(owner, homes, stranger, share, work, home):
    without = grow(owner, homes, work, rows=RowFilter(excluded_meters=(METER,)))
    share(homes, stranger, Role.EDITOR)
    share(without, stranger)
    settings = {"rows": {"excluded_meters": [METER]}}
    asked = post_json(api_of(stranger), f"datasets/{homes.pk}/trees", settings=settings)
    assert asked.status_code == 403
    editor = browser_of(stranger)
    assert editor.get(f"/trees/new/{homes.pk}/?tree={without.pk}").status_code == 403
    assert METER not in editor.get(without.get_absolute_url()).text

    own = simulate(stranger, home, "Own")
    start = grow(stranger, own, work, rows=RowFilter(excluded_meters=(METER,)))
    form = {"question": "days", "scale": "meter", "attributes": "heating", "folds": 0}
    url = f"/trees/new/{homes.pk}/"
    form = editor.get(url).context["form"].initial | form | {"where": "auto"}
    form = {name: value for name, value in form.items() if isinstance(value, str | int)}
    assert editor.post(url, form).status_code == 302
    assert editor.post(f"{url}?tree={start.pk}", form).status_code == 403


def test_ones_own_tree_shows_no_small_group_of_a_shared_dataset(
    owner, stranger, share, home, work, dataset
):
    own = grow(owner, dataset, work)
    few = simulate(stranger, home, "Few", n_homes=3)
    share(few, owner)
    owner.user_permissions.clear()
    page = browser_of(owner).get(f"{own.get_absolute_url()}compare/datasets/?dataset={few.pk}")
    assert own.fitted.settings.min_meters == 1
    assert not any(row["other"] for row in page.context["drift"]["segments"])


def test_a_viewer_compares_whole_levels_within_the_cap(tree, stranger, share):
    share(tree, stranger)
    viewer, url = browser_of(stranger), f"{tree.get_absolute_url()}compare/?attribute=tariff"
    assert sum(viewer.get(url).context["comparison"]["meters"]) == 30
    set_site(max_meter_percent=12)
    assert "no two groups" in viewer.get(url).context["refusal"]

import pytest
from django.contrib.auth.models import Group

from tests.webapp.helpers import METER, api_of, browser_of, grow, post_json, simulate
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


def test_the_owner_shares_changes_the_role_and_stops(client, owner, dataset, work, stranger):
    tree = grow(owner, dataset, work)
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


def test_personal_data_takes_a_share_of_the_dataset_and_the_permission(
    client, tree, stranger, share, customer_data
):
    member, page = browser_of(stranger), f"{tree.get_absolute_url()}share/"
    share(tree, stranger, Role.EDITOR)
    grant = share(tree.dataset, stranger)
    assert (status(member, tree.dataset), status(member, tree)) == (404, 404)
    for thing in (tree, tree.dataset):
        shown = client.get(f"{thing.get_absolute_url()}share/").text
        assert "Kept out, lacking the permission for customer data: stranger" in shown

    stranger.user_permissions.add(customer_data)
    assert (status(member, tree.dataset), status(member, tree, "tariffs/")) == (200, 403)
    assert "Get in: stranger" in client.get(page).text
    meters = member.get(f"{tree.get_absolute_url()}meters/").text
    assert METER in meters
    assert "Customer data" in meters

    grant.delete()
    assert status(member, tree) == 404
    assert "Kept out, lacking a share of the dataset: stranger" in client.get(page).text


def test_a_tree_of_public_data_can_be_shared_without_its_dataset(
    owner, dataset, work, stranger, share
):
    tree, member = grow(owner, dataset, work), browser_of(stranger)
    share(tree, stranger)
    assert (status(member, tree), status(member, tree, "compare/")) == (200, 200)
    assert (status(member, dataset), status(member, tree, "meters/")) == (404, 403)


def test_even_the_owner_needs_the_permission_for_meters(client, owner, tree):
    owner.user_permissions.clear()
    assert (status(client, tree), status(client, tree, "meters/")) == (200, 403)
    owner.is_superuser = True
    owner.save()
    assert status(client, tree, "meters/") == 200


def test_an_editors_trees_go_no_further_than_the_dataset(
    client, homes, stranger, share, work, django_user_model, customer_data
):
    stranger.user_permissions.add(customer_data)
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

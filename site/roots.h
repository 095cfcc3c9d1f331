// The first half of resolving a site: where each declared path leads, and who owns which files.
#pragma once

#include "site/site.h"

namespace bulkhead::site {

// Records in the site where declared paths lead. `earlier` is as for resolve_site().
struct Resolver {
    Site &site;
    const PathMap<Resolved> &earlier;

    void add(const std::string &path) const;
    void add_root(const std::string &path) const; // not stored if it resolves to itself

  private:
    [[nodiscard]] Resolved follow(const std::string &path) const;
};

// Fills the site's resolutions and owners. Returns why some of the templates' symlinks are not followed, by link.
Result<PathMap<std::string>> resolve_roots(const Config &config, const Resolver &resolver);

} // namespace bulkhead::site

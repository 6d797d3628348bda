(: One page of episodes. An empty string asks for no filter; `$planes` and `$placed` are ids with spaces between. :)
declare variable $type external;
declare variable $anchor external;
declare variable $by-place external;
declare variable $planes external;
(: Episodes that were written before the plane under their anchor was found. :)
declare variable $placed external;
declare variable $newest external;
declare variable $cursor external;
declare variable $limit external;

let $plane-ids := tokenize($planes)
let $episode-ids := tokenize($placed)
let $oldest-first :=
  for $episode in $memory/episode
  where $type = '' or string($episode/@type) = $type
  where $anchor = '' or string($episode/@anchor) = $anchor
  where not($by-place) or $episode/(origin | destination)/@plane = $plane-ids or $episode/@m:id = $episode-ids
  let $key := concat($episode/@m:time, ' ', $episode/@label, ' ', $episode/@m:id)
  where $cursor = '' or (if ($newest) then $key lt $cursor else $key gt $cursor)
  order by $key
  return $episode
return subsequence(if ($newest) then reverse($oldest-first) else $oldest-first, 1, $limit)
